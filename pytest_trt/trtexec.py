"""Read build options from trtexec's flags."""

from __future__ import annotations

import re
import shlex

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.requests import BuildOptions, IOFormat
from pytest_trt.facts.snapshot import Range
from pytest_trt.facts.text import names, nearest, quote

_Bounds = dict[str, dict[str, tuple[int, ...]]]

_SHAPES = ("--minShapes", "--optShapes", "--maxShapes", "--shapes")
_VALUED = (
    *_SHAPES,
    "--profile",
    "--inputIOFormats",
    "--outputIOFormats",
    "--builderOptimizationLevel",
)
_BUILDER_FLAGS = {
    "--noTF32": {"TF32": False},
    "--refit": {"REFIT": True},
    "--stripWeights": {"STRIP_PLAN": True},
}
_PRECISIONS = {"--fp16": "FP16", "--bf16": "BF16", "--int8": "INT8", "--fp8": "FP8"}
_SWITCHES = (*_BUILDER_FLAGS, *_PRECISIONS, "--stronglyTyped")
_DTYPES = {"fp32": "FLOAT", "fp16": "HALF"} | {
    name: name.upper() for name in ("bf16", "int8", "fp8", "int32", "int64", "uint8", "bool")
}
_FORMATS = {"chw": "LINEAR"} | {
    name: name.upper()
    for name in (
        *("chw2", "chw4", "chw16", "chw32", "cdhw32", "hwc", "hwc8", "hwc16"),
        *("dhwc", "dhwc8", "dla_linear", "dla_hwc4"),
    )
}


def parse_flags(text: str) -> BuildOptions:
    """Return the options in `text`. A flag that we would not honour is an error, never dropped."""
    try:
        words = shlex.split(re.sub(r"\\\r?\n", " ", text))
    except ValueError as error:
        raise UsageError(f"The build flags cannot be split into words: {error}.") from None
    switches: list[str] = []
    values: dict[str, str] = {}
    groups: dict[int | None, _Bounds] = {}
    profile: int | None = None
    for word in words:
        flag, has_value, value = word.partition("=")
        if flag not in _SWITCHES + _VALUED:
            hint = nearest(flag, _SWITCHES + _VALUED)
            raise UsageError(f"The build flag {quote(flag)} is not supported. {hint}")
        if flag in _SWITCHES:
            if has_value:
                raise UsageError(f"The build flag {flag} takes no value.")
            switches.append(flag)
        elif not value:
            raise UsageError(f"The build flag {flag} needs a value, as in {flag}=VALUE.")
        elif flag == "--profile":
            profile = _number(flag, value)
            if profile in groups:
                raise UsageError(f"--profile={profile} is given twice.")
            groups[profile] = {}
        elif flag in values or flag in groups.get(profile, {}):
            raise UsageError(f"{flag} is given twice. Separate its entries with commas.")
        elif flag in _SHAPES:
            groups.setdefault(profile, {})[flag] = _shapes(flag, value)
        else:
            values[flag] = value
    level = values.get("--builderOptimizationLevel")
    return BuildOptions(
        profiles=_profiles(groups),
        flags={name: on for flag in switches for name, on in _BUILDER_FLAGS.get(flag, {}).items()},
        precisions=tuple(_PRECISIONS[flag] for flag in switches if flag in _PRECISIONS),
        strongly_typed="--stronglyTyped" in switches,
        input_formats=_io_formats("--inputIOFormats", values),
        output_formats=_io_formats("--outputIOFormats", values),
        optimization_level=None if level is None else _number("--builderOptimizationLevel", level),
    )


def _number(flag: str, value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise UsageError(f"{flag} needs a whole number, not {quote(value)}.")
    return int(value)


def _shapes(flag: str, value: str) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for entry in value.split(","):
        # A shape tensor's entry holds its values, and those may be negative.
        match = re.fullmatch(r"(.+):(scalar|-?\d{1,18}(?:x-?\d{1,18})*)", entry, re.IGNORECASE)
        if match is None:
            raise UsageError(f"{flag}: {entry!r} is not NAME:SHAPE, as in images:1x3x224x224.")
        name, sizes = re.sub(r"^'(.*)'$", r"\1", match[1]), match[2].lower()
        if name in shapes:
            raise UsageError(f"{flag} names {quote(name)} twice.")
        shapes[name] = () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
    return shapes


def _profiles(groups: dict[int | None, _Bounds]) -> tuple[dict[str, Range], ...]:
    if list(groups) == [None]:
        return (_profile(groups[None]),)
    if None in groups:
        raise UsageError("With --profile, every shape flag has to follow its own --profile=N.")
    for index in range(len(groups)):
        if not groups.get(index):
            raise UsageError(f"Profile {index} has no shapes. Number profiles from 0, with no gap.")
    return tuple(_profile(groups[index]) for index in range(len(groups)))


def _profile(bounds: _Bounds) -> dict[str, Range]:
    low, usual, high = (bounds.get(flag) for flag in _SHAPES[:3])
    # trtexec's order for an omitted bound. It builds for --shapes only when no bound is given.
    opt = usual or high or low or bounds["--shapes"]
    low, high = low or usual or opt, high or usual or opt
    if odd := (low.keys() | opt.keys() | high.keys()) - (low.keys() & opt.keys() & high.keys()):
        raise UsageError(f"Only some of the shape flags name {names(sorted(odd))}. Add the rest.")
    ranges = {name: Range(low[name], opt[name], high[name]) for name in opt}
    for name, allowed in ranges.items():
        if len(allowed.min) != len(allowed.max) or not allowed.contains(allowed.opt):
            raise UsageError(f"{quote(name)} needs one rank and min <= opt <= max, not {allowed}.")
    return ranges


def _io_formats(flag: str, values: dict[str, str]) -> tuple[IOFormat, ...]:
    def look_up(word: str, table: dict[str, str]) -> str:
        if word not in table:
            raise UsageError(f"{flag}: {word!r} is not known. {nearest(word, table)}")
        return table[word]

    entries = values[flag].lower().split(",") if flag in values else []
    return tuple(
        IOFormat(
            look_up(dtype, _DTYPES) if dtype else None,
            tuple(look_up(name, _FORMATS) for name in formats.split("+")),
        )
        for dtype, _, formats in (entry.rpartition(":") for entry in entries)
    )
