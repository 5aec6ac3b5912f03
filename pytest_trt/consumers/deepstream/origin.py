"""Judge whether the files that an nvinfer config names come from the checked model.

nvinfer runs `model-engine-file` whenever that loads and suits the config. It never compares that
file with `onnx-file`, which it builds only otherwise.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import names, quote
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import read_external_data, read_graph

_RULE = "deepstream-model-differs"


def judge_onnx_file(
    config: NvinferConfig, folder: Path, models: Sequence[Path]
) -> Finding | NotVerified | None:
    """Judge `onnx-file` by the ONNX files that are checked. `folder` is the config's."""
    named, subject = folder / config.onnx, f"onnx-file is {quote(config.onnx)}, which"
    remedy = config.write("onnx-file", os.path.relpath(os.path.realpath(models[0]), folder))
    if _is_file(named):
        if any(_same_model(named, model) for model in models):
            return None
        return config.finding(_RULE, "onnx-file", f"{subject} is not the checked model.", remedy)
    if named.name not in (model.name for model in models):
        message = f"{subject} is not there, and does not have the checked model's name."
        return config.finding(_RULE, "onnx-file", message, remedy)
    if Path(config.onnx).is_absolute():
        return NotVerified(f"whether {quote(config.onnx)} is this model where it is run")
    absent = config.finding(_RULE, "onnx-file", f"{subject} is not there.", remedy)
    return replace(absent, level="warning") if _may_exist(folder, config.engine) else absent


def judge_onnx_tensors(config: NvinferConfig, folder: Path, engine: Snapshot) -> Finding | None:
    """Judge `onnx-file` by its tensors' names, where only an engine or a snapshot is checked."""
    named = folder / config.onnx
    # A deployment that has the engine needs no model, and a custom builder can add tensors.
    if not _is_file(named) or config.properties.values.get("engine-create-func-name"):
        return None
    try:
        graph = read_graph(named)
    except ValueError:  # As for a Git LFS pointer.
        return None
    if {*graph.inputs, *graph.outputs} == {tensor.name for tensor in engine.tensors}:
        return None
    message = (
        f"onnx-file is {quote(config.onnx)}, which is not the checked model.\n"
        f"It takes {names(graph.inputs)} and gives {names(graph.outputs)}. "
        f"The checked model takes {names(engine.inputs)} and gives {names(engine.outputs)}."
    )
    remedy = config.write("onnx-file", "PATH") + ", for the model that the engine is built from."
    return config.finding(_RULE, "onnx-file", message, remedy)


def judge_engine_file(
    config: NvinferConfig, folder: Path, plans: Iterable[Path] | None
) -> Finding | NotVerified | None:
    """Judge `model-engine-file` by the engines of the checked ONNX files, if they are at hand."""
    key, named = "model-engine-file", folder / config.engine
    if not _is_file(named):
        if _builds(config, folder) or os.path.realpath(named) in map(os.path.realpath, plans or ()):
            return None
        return NotVerified(
            f"whether {quote(config.engine)} is deployed. Without it, nvinfer does not start"
        )
    if any(_same_file(named, plan) for plan in plans or ()):
        return None
    if plans is None:
        return NotVerified(f"whether {quote(config.engine)} is built from this model")
    header, subject = read_header(named), f"{key} is {quote(config.engine)}, which"
    if header.kind not in ("engine", "lfs-pointer"):
        return without_engine(config, folder, f"{subject} is {header}.", "Delete that file.")
    message = (
        f"{subject} is not the engine of this build.\n"
        "nvinfer runs that file, even if it was built from an older model."
    )
    remedy = (
        "Delete that file, or have --trt-save replace it. "
        "If it is the engine that you ship, check it too, with --trt-engine."
    )
    return config.finding(_RULE, key, message, remedy)


def without_engine(config: NvinferConfig, folder: Path, problem: str, remedy: str) -> Finding:
    """Return the finding for a config that gives nvinfer no engine to load."""
    builds = _builds(config, folder)
    message = f"{problem} nvinfer {'builds its own' if builds else 'does not start'}."
    finding = config.finding("deepstream-engine-differs", "model-engine-file", message, remedy)
    return replace(finding, level="warning") if builds else finding


def unreadable(config: NvinferConfig, error: OSError) -> Finding:
    message = f"{quote(str(error.filename))} cannot be compared: {error.strerror}."
    return config.finding("consumer-file-unverified", "", message, "Make the file readable.")


def _builds(config: NvinferConfig, folder: Path) -> bool:
    """Return whether nvinfer has something to build an engine from."""
    return any(
        key == "engine-create-func-name" or _may_exist(folder, config.properties.text(key))
        for key in config.sources
    )


def _may_exist(folder: Path, name: str) -> bool:
    """An absolute path may exist only where the config is deployed."""
    return Path(name).is_absolute() or _is_file(folder / name)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (it is false for a name that is too long)


def _same_file(one: Path, other: Path) -> bool:
    if not (_is_file(one) and _is_file(other)):
        return False
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def _same_model(one: Path, other: Path) -> bool:
    """Return whether two ONNX files are equal, and their external data too."""
    if not _same_file(one, other):
        return False
    if one.parent.samefile(other.parent):
        return True
    locations = (data.location for data in read_external_data(other))
    return all(_same_file(one.parent / each, other.parent / each) for each in locations)
