"""What to do where precision flags stop working: the ModelOpt command, and the new settings."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from onnx import defs, load

from pytest_trt.cli.upgrade.precisions import BITS
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.precision import PRECISIONS, Precision
from pytest_trt.facts.text import names, toml_string, trtexec_shape
from pytest_trt.files.arrays import read_npz
from pytest_trt.files.onnx_graph import Graph
from pytest_trt.rules.build_settings import asked_in
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.session.model_files import ModelFiles

_FLOAT = 1  # In TensorProto.DataType.
_DTYPES = {"FP16": "HALF", "BF16": "BF16"}
_NEEDS_TENSORRT = (
    "ModelOpt runs the model, and only TensorRT has {}.\n"
    "So run that on a GPU, with onnxruntime-gpu and a `tensorrt` that has the plugin, as today's."
)
_RANDOM = "That uses random data to choose {}. Give the model `samples` with every input."


def converted_path(onnx: Path, precision: Precision) -> Path:
    return onnx.with_suffix(f".{precision.lower()}.onnx")


def original_path(onnx: Path) -> Path | None:
    """Return the model that `converted_path` has named this one after, if that is there."""
    stem, _, mark = onnx.stem.rpartition(".")
    original = onnx.with_name(f"{stem}.onnx")
    return original if mark.upper() in PRECISIONS and original.is_file() else None


def converts_bindings(options: BuildOptions, graph: Graph, precision: Precision) -> bool:
    """Return whether today's flags give every float input and output the narrow type."""
    asked = (
        *options.formats_of("INPUT", len(graph.inputs)),
        *options.formats_of("OUTPUT", len(graph.outputs)),
    )
    pairs = zip((*graph.inputs, *graph.outputs), asked, strict=True)
    types = {each and each.dtype for name, each in pairs if graph.element_types.get(name) == _FLOAT}
    return precision in _DTYPES and types == {_DTYPES[precision]}


def precision_lost(
    lost: tuple[Precision, str],
    today: Model,
    new: ModelFiles,
    line: Sequence[str],
    home: Callable[[Path], Path],
) -> Finding:
    """Return the finding for a strongly typed build, with the steps that keep the precision.

    `line` has the flags that the converted model is to get. `home` gives the project's own paths.
    """
    (precision, how), onnx, graph = lost, new.own_onnx(), new.graph()
    message = f"{how}\nA strongly typed build takes its precision from the model, not from flags."
    remedy = _steps(precision, today, onnx, home(onnx), graph, line) if onnx and graph else None
    return RULES["precision-lost"].finding(message, remedy=remedy, change=f"{precision} -> wider")


def _steps(
    precision: Precision, model: Model, source: Path, onnx: Path, graph: Graph, line: Sequence[str]
) -> str:
    converted = converted_path(onnx, precision)
    words, notes = (_autocast if BITS[precision] == 16 else _quantizer)(model, graph, precision)
    words[1:1] = (
        f"--onnx_path={os.path.relpath(onnx)}",
        f"--output_path={os.path.relpath(converted)}",
    )
    if plugins := _plugins_in(graph, source):
        words += "--providers" if BITS[precision] == 16 else "--calibration_eps", "trt", "cpu"
        notes.append(_NEEDS_TENSORRT.format(names(plugins)))
    if model.plugins:
        words += "--trt_plugins", *map(os.path.relpath, model.plugins)
    lines = [
        "Convert the model with NVIDIA's ModelOpt, which is the package nvidia-modelopt[onnx]:",
        f"  python -m {shlex.join(words)}",
        *notes,
    ]
    new, old = (os.path.relpath(path, model.project.root) for path in (converted, onnx))
    words = [f"--onnx={new}" if word.startswith("--onnx=") else word for word in line]
    if model.settings.engine or model.nvinfer:
        lines.append(f"Then build from {new}, with no precision flags.")
        if line and list(line) != list(model.line.words):
            lines.append(f"The new line is:\n  {shlex.join(['trtexec', *words])}")
        return "\n".join(lines)
    settings = {"onnx": new, "reference": old, "build": shlex.join(words)}
    if plugins or model.settings.reference not in (None, True):  # ONNX Runtime has no plugins.
        del settings["reference"]
    if words == list(model.line.words) and not model.scripted:
        del settings["build"]
    lines.append("Then give the model these settings:")
    lines += (f"  {key} = {toml_string(text)}" for key, text in settings.items())
    if model.scripted:
        lines.append("Take out `script`, or else leave out `build` and change the script's line.")
    return "\n".join(lines)


def _plugins_in(graph: Graph, onnx: Path) -> list[str]:
    unknown = {node.operator for node in graph.nodes if not defs.has(node.operator)}
    functions = load(onnx, load_external_data=False).functions if unknown else ()
    return sorted(unknown - {function.name for function in functions})


def _autocast(model: Model, graph: Graph, precision: Precision) -> tuple[list[str], list[str]]:
    options = model.build
    words = ["modelopt.onnx.autocast", f"--low_precision_type={precision.lower()}"]
    words += [] if converts_bindings(options, graph, precision) else ["--keep_io_types"]
    if samples := _whole_samples(model, graph):
        folder = samples[0].parent  # It takes one file, or all in a folder.
        is_folder = len(samples) > 1 and set(folder.glob("*.npz")) <= set(samples)
        words.append(f"--calibration_data={os.path.relpath(folder if is_folder else samples[0])}")
    pinned = (name for name, dtype in options.layer_precisions.items() if dtype == "FLOAT")
    if patterns := [f"^{re.escape(name)}$".replace(r"\*", ".*") for name in pinned]:
        words += "--nodes_to_exclude", *patterns
    return words, [] if samples else [_RANDOM.format("what stays in FP32")]


def _quantizer(model: Model, graph: Graph, precision: Precision) -> tuple[list[str], list[str]]:
    options = model.build
    rest = "fp16" if "FP16" in asked_in(model.builder_settings) else "fp32"
    words = ["modelopt.onnx.quantization", f"--quantize_mode={precision.lower()}"]
    words.append(f"--high_precision_dtype={rest}")
    notes: list[str] = []
    if options.calibration_cache and precision == "INT8":
        words.append(f"--calibration_cache_path={os.path.relpath(options.calibration_cache)}")
    elif samples := _whole_samples(model, graph):
        words.append(f"--calibration_data_path={os.path.relpath(samples[0])}")
        notes.append("It takes one file. For good scales, give it one with some hundred rows.")
    else:
        notes.append(_RANDOM.format("the scales"))
    if model.settings.engine and precision == "INT8" and not options.calibration_cache:
        notes.append("To use your calibrator's cache instead, pass --calibration_cache_path=FILE.")
    if options.profiles:  # Or else it gives each dynamic axis the size 1.
        shapes = (trtexec_shape(name, each.min) for name, each in options.profiles[0].items())
        words.append(f"--calibration_shapes={','.join(shapes)}")
    return words, notes


def _whole_samples(model: Model, graph: Graph) -> Sequence[Path]:
    """Return the samples that have every input, as ModelOpt requires."""

    def is_whole(path: Path) -> bool:
        with contextlib.suppress(ValueError):  # The gate reports such a file.
            return read_npz(path).keys() == graph.inputs.keys()
        return False

    return [each for each in model.samples.values() if isinstance(each, Path) and is_whole(each)]
