"""Judge a build's flags by what the target's TensorRT and GPU have. This needs neither."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Collection, Iterator, Sequence

from pytest_trt.catalog import RELEASES, Version, asked_for, builder, listed, spelled
from pytest_trt.catalog.flags import releases_with
from pytest_trt.facts.build import PRECISION_FLAGS, BuildOptions
from pytest_trt.facts.build_settings import DEFAULTS
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.rules.table import RULES
from pytest_trt.rules.target.hardware import judge_hardware
from pytest_trt.settings.project import Target
from pytest_trt.trtexec import Line
from pytest_trt.trtexec.releases import for_release, misread_sizes, needs

_REFUSED = RULES["trtexec-would-refuse"]
_WAYS = {
    "typed formats": "a type in {flag}",
    "plain formats": "a format with no type in {flag}",
    "scalar shapes": "a scalar in {flag}",
    "wildcards": "a name with * in {flag}",
}
# What takes the place of weak typing, by NVIDIA's migration guide from 10 to 11.
_CAST = "Convert the ONNX model to {} with ModelOpt's AutoCast"
_QUANTIZE = "Quantize the ONNX model to {} with ModelOpt"
_IN_THE_MODEL = {
    **{name: _CAST.format(name) for name in ("FP16", "BF16")},
    **{name: _QUANTIZE.format(name) for name in ("INT8", "FP8", "INT4", "FP4")},
    "BEST": f"{_CAST.format('FP16')}, or quantize it",
    "CALIB": _QUANTIZE.format("INT8"),
    **dict.fromkeys(
        ("LAYERPRECISIONS", "LAYEROUTPUTTYPES"), "Give those nodes their types in the ONNX model"
    ),
}


def judge_flags(
    line: Line, target: Target, *, by_trtexec: bool, built_in: Collection[str] = ()
) -> list[Finding]:
    """Return all that stops `target` from building with these flags. Some may be warnings.

    Unless the build is `by_trtexec`, only its options count. With no release in the target, the
    flags have to suit some release. One that is newer than the tables is judged by the newest.
    `built_in` are the narrow types that the model has already.
    """
    version = asked_for(target.tensorrt) if target.tensorrt else None
    findings: list[Finding] = []
    if version is None:
        findings += _in_no_release(line.words if by_trtexec else ())
    elif version[0] not in (RTX_MAJOR, 9):  # The tables have neither.
        findings += (
            _words(line.words, version, built_in)
            if by_trtexec
            else _options(line.options, version, built_in)
        )
    return findings + judge_hardware(line, target, by_trtexec=by_trtexec)


def _words(words: Sequence[str], version: Version, built_in: Collection[str]) -> Iterator[Finding]:
    release, who = listed(version), f"trtexec {spelled(version)}"
    for word in dict.fromkeys(words):
        flag, *values = needs(word)
        if release not in releases_with(flag):
            lacking = [flag]
        elif release not in releases_with("typed formats") and "typed formats" in values:
            lacking = ["typed formats"]  # Each type goes with it.
        else:
            lacking = [name for name in values if release not in releases_with(name)]
        for name in lacking:
            releases = releases_with(name)
            message = f"{who} does not take {_shown(name, flag)}. {_when(releases, release)}"
            yield _REFUSED.finding(message, remedy=_instead(word, name, release, built_in))
        for size, read in () if lacking else misread_sizes(word, release):
            yield RULES["flag-misread"].finding(
                f"{who} reads {size} in {flag} as {read:,} bytes.",
                remedy=f"Write {shlex.join(for_release([word], release))}.",
            )


def _in_no_release(words: Sequence[str]) -> Iterator[Finding]:
    # A flag that no table has is one of TensorRT 9 or TensorRT-RTX.
    known = [word for word in dict.fromkeys(words) if releases_with(word.partition("=")[0])]
    wanted: dict[str, tuple[Version, ...]] = {}
    for word in known:
        for name in needs(word):
            shown = _shown(name, word.partition("=")[0])
            if releases := releases_with(name):
                wanted[shown] = releases
            else:
                release = releases_with("typed formats" if ":" in word else "plain formats")[-1]
                remedy = _instead(word, name, release)
                yield _REFUSED.finding(f"No release of trtexec takes {shown}.", remedy=remedy)
    clashes = (
        (old, new)
        for old, new in itertools.permutations(wanted, 2)
        if wanted[old][-1] < wanted[new][0]
    )
    for old, group in itertools.groupby(clashes, key=lambda pair: pair[0]):
        new = next(group)[1]
        yield _REFUSED.finding(
            f"No release of trtexec takes both {old} and {new}. The first is gone after "
            f"{spelled(wanted[old][-1])}, and the second came with {spelled(wanted[new][0])}.",
            remedy="Set `target.tensorrt` to your release, to be told what to write for it.",
        )


def _shown(name: str, flag: str) -> str:
    if name in _WAYS:
        return _WAYS[name].format(flag=flag)
    if name.startswith("-"):
        return f"{quote(name.partition('=')[2])} in {flag}" if "=" in name else name
    return f"the {name} in {flag}"


def _when(releases: Sequence[Version], release: Version) -> str:
    if later := [each for each in releases if each > release]:
        return (
            f"The first {'later ' * (releases[0] < release)}release with it is {spelled(later[0])}."
        )
    if releases:
        return f"The last release with it is {spelled(releases[-1])}."
    return f"No release from {spelled(RELEASES[0])} to {spelled(RELEASES[-1])} has it."


def _conversion(name: str, built_in: Collection[str]) -> str | None:
    """Return what gives a model the type that a flag did, unless the model has that."""
    gives = "INT8" if name in ("CALIB", "FP8", "INT4", "FP4") else name
    is_done = gives in built_in or (name == "BEST" and built_in)
    return None if is_done else _IN_THE_MODEL.get(name)


def _instead(word: str, name: str, release: Version, built_in: Collection[str] = ()) -> str:
    """Return the remedy for a word that needs something which a release lacks."""
    later = next((each for each in releases_with(name) if each > release), None)
    upgrade = f", or use TensorRT {spelled(later)}" if later else ""
    written = for_release([word], release)
    if not written:
        step = None if later else _conversion(name.removeprefix("--").upper(), built_in)
        return f"{step}, and take {name} out." if step else f"Take it out{upgrade}."
    if any(name in needs(each) for each in written):
        return f"Do without it{upgrade}."
    remedy = f"Write {shlex.join(written)} in its place"
    if name == "typed formats":
        return f"{remedy}. The types are then the ONNX model's own, so convert those that differ."
    return f"{remedy}{', with the types' if name == 'plain formats' else ''}."


def _options(
    options: BuildOptions, version: Version, built_in: Collection[str]
) -> Iterator[Finding]:
    release = listed(version)
    for name, shown in _settings(options):
        releases = builder.releases_with(name)
        if releases and release not in releases:  # The table lacks what is newer than it.
            if releases[0] > release:
                remedy = f"Build without it, or use TensorRT {spelled(releases[0])}."
            else:
                step = _conversion(_PLACES.get(shown, shown.removeprefix("BuilderFlag.")), built_in)
                remedy = f"{step}, and build without that." if step else "Build without it."
            yield RULES["target-lacks-feature"].finding(
                f"The build uses {shown}, which TensorRT {spelled(version)} does not have. "
                f"{_when(releases, release)}",
                remedy=remedy,
            )


_PLACES = {"precisions for single layers": "LAYERPRECISIONS", "a calibration cache": "CALIB"}


def _settings(options: BuildOptions) -> Iterator[tuple[str, str]]:
    """Yield the name in `catalog.builder` of all that the options turn on, and what to call it."""
    formats = (*options.input_formats, *options.output_formats)
    level = options.hardware_compatibility_level
    members: dict[str, Sequence[str]] = {
        "BuilderFlag": [name for name, on in options.flags.items() if on],
        "TacticSource": [name for name, on in options.tactic_sources.items() if on],
        "PreviewFeature": [name for name, on in options.preview_features.items() if on],
        "MemoryPoolType": list(options.memory_pools),
        "NetworkDefinitionCreationFlag": ["STRONGLY_TYPED"] * options.strongly_typed,
        "HardwareCompatibilityLevel": [level] if level and level != "NONE" else [],
        "DataType": [each.dtype for each in formats if each.dtype],
        "TensorFormat": [name for each in formats for name in each.formats],
    }
    names = [f"{enum}.{name}" for enum, each in members.items() for name in dict.fromkeys(each)]
    usual = {**DEFAULTS, "hardware_compatibility_level": level, "plugins_to_serialize": ()}
    names += (name for name in usual if getattr(options, name) not in (None, usual[name]))
    yield from ((name, name) for name in names)
    # These came and went with the precision flags.
    given = (options.layer_precisions or options.layer_output_types, options.calibration_cache)
    weak_typing = f"BuilderFlag.{PRECISION_FLAGS[0]}"
    yield from ((weak_typing, shown) for shown, used in zip(_PLACES, given, strict=True) if used)
