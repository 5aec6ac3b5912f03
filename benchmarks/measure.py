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


def run(command, cwd=None, status=0, **variables):
    """Return the seconds that `command` takes, and its output. It has to exit with `status`."""
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
    )
    if done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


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


def goal(title, value, limit, unit=""):
    print(f"{title:52}{value:8.2f}{unit:4} goal {limit}: {'met' if value <= limit else 'MISSED'}")
