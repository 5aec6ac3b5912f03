"""Find the build that a file holds the plan of, and turn its notes into build options."""

from __future__ import annotations

import dataclasses
import filecmp
import mmap
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions, Derived, IOFormat
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.commands import RecordedBuild
from pytest_trt.facts.snapshot import DYNAMIC, BuilderSettings, Range
from pytest_trt.facts.text import matching_key
from pytest_trt.files.onnx_graph import read_graph, weight_files
from pytest_trt.recorder.inside.journal import Journal, fingerprint
from pytest_trt.trtexec import Line, flags_among, parse_words

_Note = dict[str, Any]
# Each release of the parser makes other layers of one model, so a snapshot cannot name them.
_SOME_LAYERS = "some layers"


def build_of(engine: Path, journal: Journal, kept: Path) -> RecordedBuild | None:
    """Return the build whose plan ends the file. Some scripts write metadata in front of it."""
    if not (size := engine.stat().st_size):
        return None
    with (
        engine.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
        memoryview(data) as view,
    ):
        plans = reversed(journal.notes("plan"))
        known = ((plan["build"], tuple(plan["fingerprint"])) for plan in plans)
        ids = (
            id for id, mark in known if mark[0] <= size and fingerprint(view[-mark[0] :]) == mark
        )
        id = next(ids, None)
    for note in (note for note in journal.notes("trtexec") if note["id"] == id):
        return _of_trtexec(note, _model(note["onnx"], kept))
    for note in (note for note in journal.notes("build") if note["id"] == id):
        loaded = (each for each in journal.notes("plugin") if each["process"] == note["process"])
        note["options"]["plugins"] = list(dict.fromkeys(each["path"] for each in loaded))
        build = _of_python(note, _model(note["onnx"], kept))
        for each in (each for each in journal.notes("bindings") if each["build"] == id):
            if isinstance(found := msgspec.convert(each["found"], Derived | Failure), Failure):
                return replace(build, refusal=found)
            return replace(build, network=_as_built_by(found, journal.stands_in_for))
        return build
    return None


def _model(parsed: _Note | None, kept: Path) -> str | None:
    """Return the ONNX file that was parsed if that is still as it was, or else keep its copy."""
    if not parsed:
        return None
    copy = Path(parsed["copy"])
    if not (keeping := kept / copy.parent.name / copy.name).exists():
        if not copy.is_file():
            return None
        for origin in map(Path, parsed["origins"]):
            weights = (file.relative_to(copy.parent) for file in weight_files(copy))
            pairs = ((copy, origin), *((copy.parent / w, origin.parent / w) for w in weights))
            if all(theirs.is_file() and filecmp.cmp(ours, theirs) for ours, theirs in pairs):
                return str(origin)
        kept.mkdir(parents=True, exist_ok=True)
        shutil.move(copy.parent, keeping.parent)
    return str(keeping)


def as_trtexec_reads(words: Sequence[str], folder: Path, onnx: str | None) -> Line:
    """trtexec gives an axis the size 1 if it is dynamic, and no flag has its input's shape."""
    line = parse_words(words, folder)
    try:
        inputs = read_graph(Path(onnx)).inputs if onnx else {}
    except (OSError, ValueError):  # The build reports that.
        return line
    dynamic = {name: shape for name, shape in inputs.items() if shape and DYNAMIC in shape}
    ones = {n: tuple(max(int(size), 1) for size in shape) for n, shape in dynamic.items()}
    profiles = tuple(
        given | {n: Range(s, s, s) for n, s in ones.items() if matching_key(n, given) is None}
        for given in line.options.profiles or (({},) if ones else ())
    )
    return dataclasses.replace(line, options=replace(line.options, profiles=profiles))


def _of_trtexec(note: _Note, onnx: str | None) -> RecordedBuild:
    try:
        line = as_trtexec_reads(note["words"], Path(note["folder"]), onnx)
    except UsageError as error:
        words = flags_among(note["words"])
        return RecordedBuild("trtexec", BuildOptions(), None, onnx, unread=str(error), words=words)
    options = replace(line.options, save_engine=None, timing_cache=None)
    build = RecordedBuild("trtexec", options, settings_of(options), onnx, conflicts=line.conflicts)
    return replace(build, words=line.words, had_calibration_cache=note["had_cache"])


def _of_python(note: _Note, onnx: str | None) -> RecordedBuild:
    network, parsed = note["network"], note["parsed"] if note["is_model"] else note["network"]
    fields = note["options"] | {"profiles": _profiles(note["profiles"], network, parsed)}
    options = msgspec.convert(fields, BuildOptions)
    options = replace(
        options,
        input_formats=_formats(parsed["inputs"], network["inputs"]),
        output_formats=_formats(parsed["outputs"], network["outputs"]),
        plugins_to_serialize=tuple(map(os.path.abspath, options.plugins_to_serialize)),
    )
    settings = _settings(options) | ({"int8_scales": kind} if (kind := note["calibrator"]) else {})
    return RecordedBuild("python", options, settings, onnx, note["is_model"])


def _profiles(given: list[_Note], network: _Note, parsed: _Note) -> list[_Note]:
    """Return the ranges of the network's inputs. A shape that the script has fixed is one too."""
    shapes = {tensor["name"]: tensor["shape"] for tensor in network["inputs"]}
    was = {tensor["name"]: tensor["shape"] for tensor in parsed["inputs"]}
    fixed = {
        name: dict.fromkeys(("min", "opt", "max"), shape)
        for name, shape in shapes.items()
        if shape != was[name] and -1 not in shape
    }
    profiles = given or ([{}] if fixed else [])
    return [fixed | {n: each for n, each in profile.items() if n in shapes} for profile in profiles]


def _formats(parsed: list[_Note], tensors: list[_Note]) -> tuple[IOFormat, ...]:
    entries = tuple(
        IOFormat(
            now["dtype"] if now["dtype"] != was["dtype"] else None,
            tuple(now["formats"]) if now["formats"] != was["formats"] else ("LINEAR",),
        )
        for was, now in zip(parsed, tensors, strict=True)
    )
    return entries if set(entries) - {IOFormat(None, ("LINEAR",))} else ()


def _settings(options: BuildOptions) -> BuilderSettings:
    def pinned(types: Iterable[str]) -> tuple[str, ...]:
        return tuple(f"{_SOME_LAYERS}:{dtype}" for dtype in sorted(set(types)))

    pins = {
        "layer_precisions": pinned(options.layer_precisions.values()),
        "layer_output_types": pinned(
            t for each in options.layer_output_types.values() for t in each
        ),
    }
    return settings_of(options) | {name: each for name, each in pins.items() if each}


def _as_built_by(network: Derived, version: str | None) -> Derived:
    """TensorRT 8 has no INT64, and chooses the order of the outputs."""
    if not (version or "").startswith("8."):
        return network
    report = network.bindings
    tensors = tuple(replace(t, dtype=t.dtype.replace("INT64", "INT32")) for t in report.tensors)
    ordered = len(report.outputs) == 1
    return replace(network, bindings=replace(report, tensors=tensors), ordered=ordered)
