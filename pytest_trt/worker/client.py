"""Start a worker, ask it one thing at a time, and say how it ended if it does not answer."""

from __future__ import annotations

import os
import selectors
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from typing import ClassVar

from pytest_trt.facts.captured import Failure
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.worker.protocol import Progress, Question, Reply, receive, send

# The worker imports from our path, so that it finds the TensorRT that the fixtures will find.
_BOOT = "import sys; sys.path[:] = sys.argv[4:]; from pytest_trt.worker.child import main; main()"
QUIET_SECONDS = 10.0
_GRACE_SECONDS = 10
_LAST_WORDS_BYTES = 2000


class Worker:
    variables: ClassVar[dict[str, str]] = {}

    def __init__(self, *, uses_gpu: bool = False, python: Interpreter | None = None) -> None:
        python = python or Interpreter.own()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  (closed in close)
        self._channel, theirs = socket.socketpair()
        with theirs:
            arguments = map(str, (theirs.fileno(), os.getpid(), int(uses_gpu)))
            self._process = subprocess.Popen(
                [python.executable, "-c", _BOOT, *arguments, *python.path],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                # We do no linear algebra, and OpenBLAS starts a thread a core when it is imported.
                env={"OPENBLAS_NUM_THREADS": "1", **python.variables, **self.variables},
                start_new_session=True,
            )

    def ask(
        self, request: Question, timeout: float, show: Callable[[str], object] | None = None
    ) -> Reply:
        """Return the reply. After a failure of kind `crashed` or `timed-out` the worker is gone."""
        start = os.fstat(self._output.fileno()).st_size
        deadline = time.monotonic() + timeout
        self._channel.settimeout(timeout)
        try:
            send(self._channel, request)
            while True:
                # TensorRT reports nothing while it parses, nor during some long steps.
                while (
                    show and deadline - time.monotonic() > QUIET_SECONDS and not self._has_spoken()
                ):
                    show(f"still at work after {time.monotonic() - deadline + timeout:.0f} s")
                self._channel.settimeout(max(deadline - time.monotonic(), 0.001))
                reply: Reply | Progress = receive(self._channel, Reply | Progress)
                if not isinstance(reply, Progress):
                    return reply
                if show:
                    show(reply.line)
        except TimeoutError:
            self._kill()
            return Failure("timed-out", f"no answer in {timeout:g} seconds", self._said(start))
        except (EOFError, ConnectionError):
            self._finish()
            return Failure("crashed", self._ending(), self._said(start))
        except BaseException:  # Ctrl-C: the worker is busy, and nobody will read its answer.
            self._kill()
            raise

    def _has_spoken(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel, selectors.EVENT_READ)
            return bool(selector.select(QUIET_SECONDS))

    def close(self) -> None:
        self._channel.close()  # The worker takes this as its cue to save its kernels and leave.
        self._finish()
        self._output.close()

    def _finish(self) -> None:
        try:
            self._wait()
        finally:
            self._kill()

    def _kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._wait()  # A process that is stuck in the driver can outlast SIGKILL.

    def _wait(self) -> None:
        # With a timeout of its own, `wait` polls, and returns up to 50 ms late.
        waiting = threading.Thread(target=self._process.wait, daemon=True)
        waiting.start()
        waiting.join(_GRACE_SECONDS)

    def _ending(self) -> str:
        code = self._process.returncode or 0
        if code >= 0:
            return f"it exited with status {code}"
        return f"it was ended by signal {-code} ({signal.strsignal(-code)})"

    def _said(self, start: int) -> tuple[str, ...]:
        start = max(start, os.fstat(self._output.fileno()).st_size - _LAST_WORDS_BYTES)
        text = os.pread(self._output.fileno(), _LAST_WORDS_BYTES, start).decode(errors="replace")
        return tuple(line for line in text.splitlines() if line.strip())


class WorkerWithoutGpu(Worker):
    variables: ClassVar[dict[str, str]] = {"CUDA_VISIBLE_DEVICES": ""}
