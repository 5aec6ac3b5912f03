"""trtexec's shape flags."""

from __future__ import annotations

import re

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.snapshot import Range
from pytest_trt.facts.text import names, quote

_Shapes = dict[str, tuple[int, ...]]
# What stands between commas. A name in single quotes may hold some.
_ENTRY = re.compile(r"(?:^|,)('.*?':[^,:]*(?=,|$)|[^,]*)")


def unquote(name: str) -> str:
    """Return a name without the single quotes that trtexec allows around it."""
    return re.sub(r"^\\?'(.*?)\\?'$", r"\1", name)


class Profiles:
    """Collects the shape flags in the order in which they stand."""

    FLAGS = ("--minShapes", "--optShapes", "--maxShapes", "--shapes", "--profile")

    def __init__(self) -> None:
        self._groups: dict[int | None, dict[str, _Shapes]] = {}
        self._current: int | None = None
        self._inference: dict[str, _Shapes] = {}

    def add(self, flag: str, value: str) -> None:
        if flag == "--profile":
            if not re.fullmatch(r"[0-9]{1,9}", value) or int(value) in self._groups:
                raise UsageError(f"--profile={value} needs a number that no other profile has.")
            self._current = int(value)
            self._groups[self._current] = {}
            return
        group = (
            self._inference if flag == "--shapes" else self._groups.setdefault(self._current, {})
        )
        if flag in group:
            raise UsageError(f"{flag} is given twice. Give it once, with commas between entries.")
        group[flag] = parse_shapes(flag, value)

    def finish(self) -> tuple[dict[str, Range], ...]:
        groups = self._groups
        # trtexec builds for the shapes that it is to run, where it is given no others.
        fixed = {name: Range(s, s, s) for name, s in self._inference.get("--shapes", {}).items()}
        if not groups:
            return (fixed,) if fixed else ()
        if list(groups) == [None]:
            return (fixed | _profile(groups[None]),)
        if None in groups:
            raise UsageError("With --profile, every shape flag has to follow its own --profile=N.")
        for index in range(len(groups)):
            if not groups.get(index):
                raise UsageError(f"Profile {index} has no shapes. Number them from 0, with no gap.")
        return tuple(fixed | _profile(groups[index]) for index in range(len(groups)))


def parse_shapes(flag: str, value: str) -> _Shapes:
    shapes: _Shapes = {}
    for entry in _ENTRY.findall(value.removesuffix(",")):
        # A shape tensor's entry holds its values, and those may be negative.
        match = re.fullmatch(r"(.+):(scalar|-?\d{1,18}(?:x-?\d{1,18})*)", entry, re.IGNORECASE)
        if match is None:
            raise UsageError(f"{flag}: {entry!r} is not NAME:SHAPE, as in images:1x3x224x224.")
        name, sizes = unquote(match[1]), match[2].lower()
        if name in shapes:
            raise UsageError(f"{flag} names {quote(name)} twice.")
        shapes[name] = () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
    return shapes


def _profile(bounds: dict[str, _Shapes]) -> dict[str, Range]:
    low, usual, high = (bounds.get(flag, {}) for flag in Profiles.FLAGS[:3])
    opt = usual or high or low  # trtexec's order for an omitted bound.
    low, high = low or opt, high or opt
    if odd := (low.keys() | opt.keys() | high.keys()) - (low.keys() & opt.keys() & high.keys()):
        raise UsageError(f"Only some of the shape flags name {names(sorted(odd))}. Add the rest.")
    return {name: Range(low[name], opt[name], high[name]) for name in opt}
