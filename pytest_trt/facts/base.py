"""What every record shares, and the errors that we raise on purpose."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterable
from typing import Any, Final, NoReturn

import msgspec

StrPath = str | os.PathLike[str]


class Unknown(str, enum.Enum):
    """The value of a field that this TensorRT, or this source, cannot tell."""

    UNKNOWN = "unknown"

    def __bool__(self) -> NoReturn:
        # Either truth value would let `assert record.flag` or its negation pass on a guess.
        raise TypeError("this value is unknown; the record's diagnostics say why")

    def __repr__(self) -> str:
        return "unknown"

    __str__ = __repr__


UNKNOWN: Final = Unknown.UNKNOWN


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    def to_json(self) -> str:
        """Return the record as one line of JSON."""
        return msgspec.json.encode(self).decode()

    def to_dict(self) -> dict[str, Any]:
        """Return the record as `json.loads` would: only dicts, lists and scalars."""
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])


class TrtError(Exception):
    """Base of the errors that pytest-trt raises. The message is meant for the user."""


class UsageError(TrtError):
    """An option, the configuration or a path is wrong, so nothing was checked."""


class InputError(TrtError, ValueError):
    """An array does not fit the engine's bindings."""


class RunError(TrtError, RuntimeError):
    """TensorRT or CUDA refused a call. `log` holds what TensorRT said.

    Where the cause is known, `rule` is the id of its rule, and `remedy` may say what to do.
    """

    def __init__(
        self,
        summary: str,
        log: tuple[str, ...] = (),
        *,
        rule: str | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(summary)
        self.summary = summary
        self.log = log
        self.rule = rule
        self.remedy = remedy

    def extend_log(self, lines: Iterable[str]) -> None:
        self.log = tuple(dict.fromkeys((*self.log, *lines)))

    def __str__(self) -> str:
        return "\n  ".join(filter(None, (self.summary, self.remedy, *self.log)))


class UnsupportedError(TrtError):
    """This TensorRT cannot do what was asked, or would only pretend to."""


class TimingCacheError(RunError):
    """A timing cache is damaged or foreign or, if `miss`, lacks an entry in strict mode."""

    def __init__(self, summary: str, log: tuple[str, ...] = (), *, miss: bool = False) -> None:
        super().__init__(
            summary, log, rule="timing-cache-miss" if miss else "timing-cache-unusable"
        )
        self.miss = miss


class TacticsError(TrtError):
    """A file of tactics cannot be read."""


class StartAgain(BaseException):
    """A check has had runs from the store of `--trt-reuse`, and needs one that is not there."""
