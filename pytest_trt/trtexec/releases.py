"""What a word of a line needs of trtexec's release, and the same line for another release."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from pytest_trt.catalog import RELEASES, Version, listed
from pytest_trt.catalog.flags import releases_with, values_of
from pytest_trt.trtexec import flags
from pytest_trt.trtexec.shapes import Profiles

FORMATS = ("--inputIOFormats", "--outputIOFormats")
PINS = ("--layerPrecisions", "--layerOutputTypes")
# What asks for the same where a release lacks a flag. The value stays, unless this has one.
_SAME = {
    "--buildOnly": ("--skipInference",),
    "--skipInference": ("--buildOnly",),
    "--heuristic": ("--builderOptimizationLevel=2",),  # As trtexec 8.6 advises.
    "--infStreams": ("--streams",),
    "--nvtxMode": ("--profilingVerbosity",),
    "--staticPlugins": ("--plugins",),
    "--stripAllWeights": ("--refit", "--stripWeights"),
    "--weightless": ("--stripWeights",),
}
# trtexec ignores the letter case of these flags' values, and of no others.
_ANY_CASE: dict[str, Callable[[str], str]] = {
    "--tacticSources": str.upper,
    "--hardwareCompatibilityLevel": str.lower,
}


def needs(word: str) -> list[str]:
    """Return the names in `catalog.flags` that a release must have to take a word, flag first."""
    flag, _, value = word.partition("=")
    entries, names = list(filter(None, value.split(","))), list[str]()
    if flag in FORMATS:
        for dtype, colon, formats in (entry.rpartition(":") for entry in entries):
            names += ["typed formats", f"type {dtype}"] if colon else ["plain formats"]
            names += (f"format {name}" for name in formats.split("+"))
    elif flag in PINS:
        names += (f"type {t}" for entry in entries for t in entry.rpartition(":")[2].split("+"))
    elif flag in Profiles.FLAGS[:4]:
        names += ["wildcards"] * ("*" in value)
        names += ["scalar shapes"] * any(entry.endswith(":scalar") for entry in entries)
    elif values_of(flag):
        spelled = _ANY_CASE.get(flag, str)
        names += (f"{flag}={spelled(_name_in(entry))}" for entry in entries)
    return list(dict.fromkeys((flag, *names)))


def misread_sizes(word: str, version: Version) -> Iterator[tuple[str, int]]:
    """Yield each size in a word that a release takes for another, with the bytes that it takes."""
    flag, _, value = word.partition("=")
    for entry in value.split(",") if flag in ("--memPoolSize", "--workspace") else ():
        size = entry.rpartition(":")[2]
        if not (match := flags.SIZE.fullmatch(size)):  # A command's trtexec may have taken it.
            continue
        unit = match[2] or ("M" if _has("MiB by default", version) else "B")
        read = flags.size_in_bytes(match[1] + (unit if _has("size units", version) else "M"))
        if read != flags.size_in_bytes(size):
            yield size, read


def for_release(words: Sequence[str], version: Version) -> list[str]:
    """Return the words of a `Line` as a release's trtexec takes them.

    A flag or a value that the release lacks is replaced where it has an equal, and else left out.
    Shapes always stay. Where a format needs a type that the line does not tell, it has `TYPE`.
    TensorRT-RTX is strongly typed, and gets the line of the newest release.

    >>> for_release(["--workspace=512", "--fp16", "--inputIOFormats=fp16:chw"], (11, 0))
    ['--memPoolSize=workspace:512M', '--inputIOFormats=chw']
    """
    version = RELEASES[-1] if version[0] == 1 else listed(version)
    given = {word.partition("=")[0]: word for word in words}
    line: list[str] = []
    for word in words:
        flag, equals, value = word.partition("=")
        if _has(flag, version) or flag in Profiles.FLAGS or not flag.startswith("-"):
            line.append(word)
        elif flag == "--workspace":
            line.append(f"--memPoolSize=workspace:{value}{'' if value[-1:].isalpha() else 'M'}")
        else:
            same = (each.partition("=") for each in _SAME.get(flag, ()))
            line += (
                f"{name}{sign or equals}{fixed or value}"
                for name, sign, fixed in same
                if _has(name, version) and (name not in given or name == "--plugins")
            )
    rewritten = (_with_values_of(word, version) for word in _with_one_list_of_pools(line))
    return [word for word in rewritten if word]


def _has(name: str, version: Version) -> bool:
    return version in releases_with(name)


def _name_in(entry: str) -> str:
    """Return the name in `+CUDNN` or `workspace:2G`."""
    return re.sub(r"^[+-]|:.*", "", entry)


def _with_one_list_of_pools(words: list[str]) -> list[str]:
    """Join what was `--workspace` with the line's own `--memPoolSize`. The last size counts."""
    lists = [word for word in words if word.startswith("--memPoolSize=")]
    entries = (entry for word in lists for entry in word.partition("=")[2].split(","))
    joined = ",".join({_name_in(entry).lower(): entry for entry in entries}.values())
    kept = (word for word in words if word not in lists or word is lists[0])
    return [f"--memPoolSize={joined}" if word in lists else word for word in kept]


def _with_values_of(word: str, version: Version) -> str:
    """Return a word with the values that a release takes, or "" if there are none."""
    flag, _, value = word.partition("=")
    if flag in FORMATS:
        entries = [_format(entry, version) for entry in value.split(",")]
    elif flag in PINS:
        pins = (entry.rpartition(":") for entry in value.split(","))
        entries = [f"{layer}:{types.lower()}" for layer, _, types in pins]
    elif flag == "--workspace":
        entries = [_sized(flag, value, version).removesuffix("M")]
    elif choices := values_of(flag):
        taken = {name.lower(): name for name in choices if _has(f"{flag}={name}", version)}
        entries = []
        for entry, name in ((entry, _name_in(entry)) for entry in value.split(",")):
            if spelled := taken.get(name.lower()):
                entry = entry if flag in _ANY_CASE else entry.replace(name, spelled)
                entries.append(_sized(flag, entry, version))
    else:
        return word
    return f"{flag}={','.join(entries)}" if entries else ""


def _format(entry: str, version: Version) -> str:
    dtype, _, formats = entry.lower().rpartition(":")
    formats = re.sub(r"\blinear\b", "chw", formats)
    return f"{dtype or 'TYPE'}:{formats}" if _has("typed formats", version) else formats


def _sized(flag: str, entry: str, version: Version) -> str:
    """Return an entry with its size in MiB if the release would misread it. All read that form."""
    for size, _ in misread_sizes(f"{flag}={entry}", version):
        mebibytes = f"{flags.size_in_bytes(size) / (1 << 20):.20f}".rstrip("0").rstrip(".")
        return f"{entry.removesuffix(size)}{mebibytes}M"
    return entry
