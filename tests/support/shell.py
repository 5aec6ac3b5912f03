"""Run a command line as a user would."""

import os
import subprocess
import sysconfig


def shell(command, cwd, status=0, **variables):
    """Return the output of a command that has to exit with `status`."""
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    done = subprocess.run(["bash", "-ec", command], cwd=cwd, env=environment, capture_output=True)
    assert done.returncode == status, (command, done.stdout.decode(), done.stderr.decode())
    return done.stdout.decode()
