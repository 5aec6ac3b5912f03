"""Judge build flags that stand in for nvinfer's own build, and so can disagree with it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from pytest_trt.consumers.deepstream.building import FORMATS, MODE, NvinferBuild
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.facts.build import BuildOptions, IOFormat
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.facts.events import Event, Events
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import dims, quote
from pytest_trt.files.headers import read_header
from pytest_trt.rules.build_settings import compare_settings

_ONNX_TYPES = {1: "FLOAT", 2: "UINT8", 3: "INT8", 6: "INT32", 7: "INT64", 9: "BOOL", 10: "HALF"}


def saves_its_engine(config: NvinferConfig, flags: BuildOptions) -> bool:
    """Return whether the flags are for the file that nvinfer loads, wherever that is deployed."""
    return (
        bool(config.engine)
        and PurePath(flags.save_engine or "").name == PurePath(config.engine).name
    )


def is_shipped(nvinfer: DeepStream, flags: BuildOptions, saved: Sequence[Path]) -> bool:
    """Return whether nvinfer gets an engine to load. `saved` are the files that this run saves."""
    named = Path(os.path.realpath(nvinfer.folder / nvinfer.config.engine))
    if nvinfer.engines or str(named) in map(os.path.realpath, saved):
        return True
    with contextlib.suppress(OSError):  # `judge_origin` holds a plan to the checked engine.
        if named.is_file() and read_header(named).kind == "engine":
            return True
    return saves_its_engine(nvinfer.config, flags)


def judge_copy(
    build: NvinferBuild, flags: BuildOptions, engine: Snapshot, where: str, judged: Sequence[Event]
) -> Events:
    """Yield how the flags of `where` disagree, and those of `judged` that have another cause.

    `engine` is what the flags give, and `judged` is what the config has to say of it.
    """
    config, differences = build.config, list(_differences(build, flags, engine))
    keys = [key for key, _ in differences if key in config.properties.values]
    if differences:
        head = f"nvinfer builds this model itself, and not as {where} says."
        plan = PurePath(config.engine).name or "NAME.engine"
        remedy = (
            f"Take {where} out, so that the config decides the build. Then run with --trt-update.\n"
            f"If you ship the engine of those flags, add --saveEngine={plan} to them, and name "
            "that file in model-engine-file."
        )
        message = "\n".join((head, *(text for _, text in differences)))
        yield config.finding("deepstream-build-differs", [*keys, "onnx-file"][0], message, remedy)
    lines = {config.properties.source.line((key,)) for key in keys}
    yield from (e for e in judged if not (isinstance(e, Finding) and e.line in lines))


def _differences(
    build: NvinferBuild, flags: BuildOptions, engine: Snapshot
) -> Iterator[tuple[str, str]]:
    """Yield each difference with the config's key for it."""
    own = build.options
    if build.config.builder:  # nvinfer gives the function its flags, and the rest is up to that.
        if not any(map(flags.flags.get, ("FP16", "INT8"))) and own.precision_options:
            yield MODE, f"{MODE} asks for {' and '.join(own.flags)}, and FP32 was checked."
        return
    for change in compare_settings(settings_of(flags), settings_of(own)):
        for row in (change.change or "").split("; ") if change.level == "error" else ():
            checked, _, built = row.partition(" -> ")
            yield MODE, f"{checked} was checked, and nvinfer has {built}."
    for name, wanted in (own.profiles[0] if own.profiles else {}).items():
        given = engine.inputs[name].range(0) if name in engine.inputs else wanted
        was, now = (f"{dims(each.min)}..{dims(each.max)}" for each in (given, wanted))
        if was != now:
            key = "batch-size" if given.max[1:] == wanted.max[1:] else build.config.dims_key
            yield key, f"{quote(name)}: {was} was checked, and nvinfer has {now}."
    if graph := build.graph:
        asked = (each.formats_of("OUTPUT", len(graph.outputs)) for each in (flags, own))
        for name, *pair in zip(graph.outputs, *asked, strict=True):
            was, now = (_described(entry, graph.element_types[name]) for entry in pair)
            if was != now:
                yield FORMATS, f"{quote(name)}: {was} was checked, and nvinfer has {now}."


def _described(entry: IOFormat | None, element_type: int) -> str:
    entry = entry or IOFormat(None, ("LINEAR",))
    dtype = entry.dtype or _ONNX_TYPES.get(element_type, "its own type")
    return f"{dtype} in {' or '.join(entry.formats)}"
