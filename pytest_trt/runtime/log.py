"""TensorRT's warnings and errors. Many calls report a failure nowhere else."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_trt.facts.base import RunError
from pytest_trt.runtime import api


@dataclass
class Messages:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def require(self, succeeded: object, summary: str) -> None:
        """Raise unless the call succeeded and logged no error."""
        __tracebackhide__ = True
        if not succeeded or self.errors:
            raise self.error(summary)

    def error(self, summary: str) -> RunError:
        return RunError(summary, tuple(dict.fromkeys(self.errors + self.warnings)))


class Log:
    """The process's one logger: TensorRT ignores a second one, and needs it to outlive all else."""

    def __init__(self, trt: api.Module) -> None:
        listening: list[Messages] = []
        transcripts: list[list[str]] = []

        class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
            def log(self, severity: api.Member, message: str) -> None:
                for transcript in transcripts:
                    transcript.append(message)
                if severity.name not in ("INTERNAL_ERROR", "ERROR", "WARNING"):
                    return
                warning = severity.name == "WARNING"
                for messages in listening[-1:]:
                    (messages.warnings if warning else messages.errors).append(message.strip())
                # If the process now crashes, this is all that is left of the message.
                if not (warning and listening):
                    print(f"[TensorRT {severity.name}] {message.strip()}", file=sys.stderr)

        self._listening = listening
        self._transcripts = transcripts
        self.logger: object = Logger()

    @contextlib.contextmanager
    def capture(self) -> Iterator[Messages]:
        """Collect what is logged inside the block, and not inside a block within it."""
        self._listening.append(Messages())
        try:
            yield self._listening[-1]
        finally:
            self._listening.pop()

    @contextlib.contextmanager
    def transcript(self) -> Iterator[list[str]]:
        """Collect every message inside the block, down to the verbose ones."""
        self._transcripts.append([])
        try:
            yield self._transcripts[-1]
        finally:
            self._transcripts.pop()
