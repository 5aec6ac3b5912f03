"""Time whole processes, side by side."""

import os
import statistics
import subprocess
import sys
import time
from importlib.metadata import entry_points

# Bytecode is cached, as it is after pip has installed a package.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
OTHER_PLUGINS = [f"-pno:{p.name}" for p in entry_points(group="pytest11") if p.name != "trt"]
PYTEST = [sys.executable, "-m", "pytest", "-q", *OTHER_PLUGINS]
POLYGRAPHY = [sys.executable, "-c", "from polygraphy.tools import main; exit(main())"]
# The sum of the peaks of a process and of its child: an upper bound on their joint peak.
_PEAK = """
import resource, runpy, sys
del sys.argv[0]
try:
    (runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(sys.argv[0], run_name="__main__")
finally:
    # A process's own ru_maxrss starts at its parent's, which may have built a large model.
    own = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    print(own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(command, cwd=None, status=0, **variables):
    """Return the seconds that `command` takes, and its output. It has to exit with any `status`."""
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
    )
    if status not in (None, done.returncode):
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def read(paths):
    """Return the seconds that reading the files takes, as `run` does."""
    start, block = time.perf_counter(), bytearray(256 << 10)
    for path in paths:
        with path.open("rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
    return time.perf_counter() - start, ""


def medians(rounds, **contenders):
    """Return each contender's median. They take turns, so that drift hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name].append(contender()[0])
    for name, values in times.items():
        print(
            f"{name:22}{statistics.median(values):7.3f} s   ({min(values):.3f} to {max(values):.3f})"
        )
    return {name: statistics.median(values) for name, values in times.items()}


def peak_mib(arguments, cwd, **variables):
    """Return the peak host memory of a script or a module, and its child."""
    return (
        int(run([sys.executable, "-c", _PEAK, *arguments], cwd, **variables)[1].split()[-1]) / 1024
    )


def goal(title, value, limit, unit=""):
    print(f"{title:52}{value:8.2f}{unit:4} goal {limit}: {'met' if value <= limit else 'MISSED'}")
