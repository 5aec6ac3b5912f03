"""The command's parent. It outlives pytest, so that it can clean up even after a SIGKILL.

It prints the command's exit status. When its input closes, it ends all that the command has
started, and restores the engines.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from .backups import Backups
from .journal import Journal

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS, _PATIENCE_SECONDS = 1, 10


def main() -> None:
    journal, command = Journal(Path(sys.argv[1])), sys.argv[2]
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that daemons stay ours.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.dup2(os.open(os.devnull, os.O_RDONLY), 0))
    with (journal.folder / "output").open("ab") as output:
        shell = subprocess.Popen(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=_report, args=(shell,), daemon=True).start()
    os.read(0, 1)
    _end_descendants()
    if journal.restores:
        Backups(journal.backups).restore(Path.cwd())


def _report(shell: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        os.write(1, b"%d\n" % shell.wait())


def _end_descendants() -> None:
    start = time.monotonic()
    asked: set[int] = set()
    # A process that is stuck in the driver can outlast SIGKILL.
    while (left := _descendants()) and (waited := time.monotonic() - start) < _PATIENCE_SECONDS:
        for pid in left if waited > _GRACE_SECONDS else left - asked:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL if waited > _GRACE_SECONDS else signal.SIGTERM)
        asked |= left
        time.sleep(0.005)


def _descendants() -> set[int]:
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = status.read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(status.parent.name)] = int(parent)
    found = {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {os.getpid()}
