"""TensorRT's warnings and errors. Many calls report a failure nowhere else."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_trt.facts.base import RunError
from pytest_trt.runtime import api
from pytest_trt.runtime.releases import Release

__tracebackhide__ = True

# TensorRT adds this line to any error that it meets in a timing cache, a harmless one too.
_CACHE_TRAILER = "The timing cache will not be used!"


@dataclass
class Messages:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    harmless: list[str] = field(default_factory=list)  # Errors that mean nothing in this release.

    def require(self, succeeded: object, summary: str) -> None:
        """Raise unless the call succeeded and logged no error."""
        if not succeeded or self.errors:
            raise self.error(summary)

    def error(self, summary: str) -> RunError:
        return RunError(summary, tuple(dict.fromkeys(self.errors + self.warnings)))


class Log:
    """The process's one logger: TensorRT ignores a second one, and needs it to outlive all else."""

    def __init__(self, release: Release) -> None:
        self._harmless = release.harmless_error
        self._after_harmless = False
        self._listening: list[Messages] = []
        self._transcripts: list[list[str]] = []
        receive = self._receive

        class Logger(release.trt.ILogger):  # type: ignore[misc, name-defined]
            def log(self, severity: api.Member, message: str) -> None:
                receive(severity.name, message)

        self.logger: object = Logger()

    def _receive(self, severity: str, message: str) -> None:
        for transcript in self._transcripts:
            transcript.append(message)
        if severity not in ("INTERNAL_ERROR", "ERROR", "WARNING"):
            return
        messages, message = self._listening[-1] if self._listening else Messages(), message.strip()
        trailer = self._after_harmless and message.endswith(_CACHE_TRAILER)
        self._after_harmless = bool(self._harmless and re.search(self._harmless, message))
        if trailer or self._after_harmless:
            messages.harmless.append(message)
            return
        (messages.warnings if severity == "WARNING" else messages.errors).append(message)
        # If the process now crashes, this is all that is left of the message.
        if severity != "WARNING" or not self._listening:
            print(f"[TensorRT {severity}] {message}", file=sys.stderr)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Messages]:
        """Collect what is logged inside the block, and not inside a block within it.

        A call that TensorRT refuses with a RuntimeError raises a RunError, which has the log.
        Deprecated calls do not warn: for much of what we need, a release has no others.
        """
        messages = Messages()
        self._listening.append(messages)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                yield messages
        except RunError as error:
            error.extend_log(messages.errors + messages.warnings)
            raise
        except RuntimeError as error:
            if type(error) is not RuntimeError:
                raise
            raise messages.error(f"TensorRT refused a call: {error}") from None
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
