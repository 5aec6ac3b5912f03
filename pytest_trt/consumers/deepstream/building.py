"""The engine that nvinfer builds from `onnx-file`, as `nvdsinfer_model_builder.cpp` has it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers.deepstream.config import ORDERS, NvinferConfig
from pytest_trt.facts.build import BuildOptions, IOFormat
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import DYNAMIC, Range, Shape
from pytest_trt.facts.text import dims, names, nearest, quote
from pytest_trt.files.onnx_graph import Graph

MODE, CALIBRATION = "network-mode", "int8-calib-file"
FORMATS, LAYERS = "output-io-formats", "layer-device-precision"
IMPLICIT = "force-implicit-batch-dim"
FP32, INT8, FP16, BEST = range(4)
_PRECISIONS = {"fp32": "FLOAT", "fp16": "HALF", "int8": "INT8"}
TYPES = _PRECISIONS | {"int32": "INT32"}
TENSOR_FORMATS = {"chw": "LINEAR"} | {
    f: f.upper() for f in ("chw2", "chw4", "hwc8", "chw16", "chw32")
}
_DEVICES = {"gpu": "GPU", "dla": "DLA"}


@dataclass(frozen=True)
class NvinferBuild:
    """What a config asks of the builder. `graph` is None for a model that cannot be read."""

    config: NvinferConfig
    graph: Graph | None
    options: BuildOptions

    @classmethod
    def of(cls, config: NvinferConfig, folder: Path, graph: Graph | None) -> NvinferBuild:
        """Raise Blocked if nvinfer could not build the model. `folder` is the config's."""
        options = builder_options(config, _calibration_cache(config, folder))
        if options.strongly_typed and options.calibration_cache:
            message = "a strongly typed build takes no calibration file."
            remedy = f"{config.write('strongly-typed', 0)}, or quantize the model itself."
            raise _cannot_build(config, "strongly-typed", message, remedy)
        if graph is not None:
            profile = _profile(config, graph)
            formats = _output_formats(config, graph)
            options = replace(
                options, profiles=(profile,) if profile else (), output_formats=formats
            )
        return cls(config, graph, options)

    def judge(self) -> Iterator[Finding | NotVerified]:
        """Yield where the build is not what the config seems to say, or not all of nvinfer's."""
        config, mode = self.config, network_mode(self.config)
        if _is_implicit(config):
            if mode != FP32:
                message = f"with {IMPLICIT}, nvinfer ignores {MODE}."
                remedy = config.write(IMPLICIT, 0)
                yield config.finding("consumer-setting-misleading", IMPLICIT, message, remedy)
            return
        if mode in (INT8, BEST) and not self.options.calibration_cache:
            yield _without_calibration(config)
        default = self.options.default_device_type or "GPU"
        if moved := [name for name, (_, device) in _layers(config).items() if device != default]:
            yield NotVerified(f"the device that {LAYERS} gives to {names(moved)}")
        fixed = self.graph and _fixed_batch(self.graph)
        if fixed == config.batch > 1 and default == "GPU":
            yield NotVerified(
                f"batches below {fixed}: nvinfer asks for them, and the model is fixed"
            )


def network_mode(config: NvinferConfig) -> int:
    needs = "0 (FP32), 1 (INT8), 2 (FP16) or 3 (INT8 and FP16)"
    return config.properties.number(MODE, FP32, range(4), needs)


def builder_options(config: NvinferConfig, cache: str | None) -> BuildOptions:
    """Return the options that do not depend on the model. `cache` is the calibration file."""
    given, mode, core = config.properties, network_mode(config), _dla_core(config)
    strongly_typed = given.flag("strongly-typed") and not config.builder
    if _is_implicit(config):  # nvinfer then leaves the builder's config as it is.
        return BuildOptions(strongly_typed=strongly_typed)
    int8 = mode in (INT8, BEST) and cache is not None
    fp16 = mode == BEST if int8 else mode != FP32 or core is not None
    flags = {
        "INT8": int8,
        # TensorRT refuses the flag in a strongly typed build, and nvinfer tries again without it.
        "FP16": fp16 and not strongly_typed,
        "GPU_FALLBACK": core is not None,
    }
    pins = {} if strongly_typed else {name: pin[0] for name, pin in _layers(config).items()}
    # trtexec has this flag for a DLA, and needs it for pins. nvinfer never sets it.
    unconstrained = {"PREFER_PRECISION_CONSTRAINTS": False} if pins or core is not None else {}
    return BuildOptions(
        strongly_typed=strongly_typed,
        flags={name: on for name, on in flags.items() if on} | unconstrained,
        calibration_cache=cache if int8 else None,
        layer_precisions=pins,
        dla_core=core,
        default_device_type=None if core is None else "DLA",
    )


def _cannot_build(config: NvinferConfig, key: str, problem: str, remedy: str) -> Blocked:
    place = key if key in config.properties.values else "onnx-file"
    return Blocked(config.finding("deepstream-cannot-build", place, problem, remedy))


def _is_implicit(config: NvinferConfig) -> bool:
    return config.properties.flag(IMPLICIT) and not config.builder


def _dla_core(config: NvinferConfig) -> int | None:
    given = config.properties
    core = given.number("use-dla-core", 0, range(-(1 << 31), 1 << 31), "a whole number")
    return core if given.flag("enable-dla") and core >= 0 else None


def _calibration_cache(config: NvinferConfig, folder: Path) -> str | None:
    name = config.properties.text(CALIBRATION)
    used = name and network_mode(config) in (INT8, BEST) and not _is_implicit(config)
    if not used or not os.path.isfile(path := folder / name):  # noqa: PTH113  (never raises)
        return None
    try:
        with path.open("rb") as stream:
            first = stream.readline(100).strip()
    except OSError as error:
        message = f"{quote(name)} cannot be read: {error.strerror}."
        remedy = "Make the file readable."
        raise Blocked(
            config.finding("consumer-file-unverified", CALIBRATION, message, remedy)
        ) from None
    if not first.endswith(b"-EntropyCalibration2"):
        message = f"{quote(name)} is not a cache of IInt8EntropyCalibrator2, which nvinfer uses."
        remedy = "Name such a cache. Its first line is like TRT-100300-EntropyCalibration2."
        raise _cannot_build(config, CALIBRATION, message, remedy)
    return os.path.abspath(path)


def _without_calibration(config: NvinferConfig) -> Finding:
    fp16 = config.properties.setting(MODE, FP16)
    if name := config.properties.text(CALIBRATION):
        message = (
            f"{CALIBRATION} is {quote(name)}, which is not there. So FP16 was checked.\n"
            "Where that file exists, nvinfer builds an INT8 engine."
        )
        remedy = f"Put the file there. If production runs FP16, write {fp16}"
        return config.finding("consumer-file-unverified", CALIBRATION, message, remedy)
    message = f"{MODE} asks for INT8, and there is no {CALIBRATION}. So FP16 was checked."
    remedy = f"{config.write(CALIBRATION, 'PATH')}, or {fp16}"
    return config.finding("consumer-setting-misleading", MODE, message, remedy)


def _entries(
    config: NvinferConfig, key: str, types: Mapping[str, str], kinds: Mapping[str, str]
) -> dict[str, tuple[str, str]]:
    """Return a list of NAME:TYPE:KIND by name. The first of `kinds` is the default."""
    found: dict[str, tuple[str, str]] = {}
    default = next(iter(kinds))
    for entry in () if config.builder or _is_implicit(config) else config.properties.texts(key):
        parts = entry.rsplit(":", 2)
        if len(parts) != 3 or parts[1] not in types or parts[2].strip() not in kinds:
            needs = f"a name, one of {', '.join(types)}, and one of {', '.join(kinds)}"
            raise config.properties.refuse(key, needs, f"NAME:fp16:{default}")
        # nvinfer accepts a space beside the last part, and then does not recognize that part.
        found.setdefault(parts[0], (types[parts[1]], kinds.get(parts[2], kinds[default])))
    return found


def _layers(config: NvinferConfig) -> dict[str, tuple[str, str]]:
    """A `*` would be a wildcard to our builder. To nvinfer it is not, and matches no layer."""
    entries = _entries(config, LAYERS, _PRECISIONS, _DEVICES)
    return {name: pin for name, pin in entries.items() if "*" not in name}


def _output_formats(config: NvinferConfig, graph: Graph) -> tuple[IOFormat, ...]:
    asked = _entries(config, FORMATS, TYPES, TENSOR_FORMATS)
    for name in (name for name in asked if name not in graph.outputs):
        message = f"the model has no output {quote(name)}, only {names(graph.outputs)}."
        remedy = f"Correct {FORMATS}. {nearest(name, graph.outputs)}".strip()
        raise _cannot_build(config, FORMATS, message, remedy)
    entries = (asked.get(name, (None, "LINEAR")) for name in graph.outputs if asked)
    return tuple(IOFormat(dtype, (format,)) for dtype, format in entries)


def _fixed_batch(graph: Graph) -> int | None:
    sizes = (shape[0] for shape in graph.inputs.values() if shape)
    return next((int(size) for size in sizes if size != DYNAMIC), None)


def _profile(config: NvinferConfig, graph: Graph) -> dict[str, Range]:
    """Return the ranges of the dynamic inputs.

    nvinfer also opens a batch axis that the export has fixed, but only after the parser has used
    its size. No graph tells what comes of that, so it stays fixed here, and `judge_engine` says so.
    """
    high = _fixed_batch(graph) or config.batch
    low = high if _fixed_batch(graph) or _dla_core(config) is not None else 1
    profile = {}
    for index, (name, shape) in enumerate(graph.inputs.items()):
        if not shape or DYNAMIC not in shape:
            continue
        if _is_implicit(config):
            message = f"with {IMPLICIT}, nvinfer gives no shapes for {quote(name)}, {dims(shape)}."
            raise _cannot_build(config, IMPLICIT, message, config.write(IMPLICIT, 0))
        sizes = _sizes(config, name, shape, is_image=index == 0)
        first, last = (low, high) if shape[0] == DYNAMIC else (int(shape[0]),) * 2
        profile[name] = Range((first, *sizes), (last, *sizes), (last, *sizes))
    return profile


def _sizes(config: NvinferConfig, name: str, shape: Shape, *, is_image: bool) -> tuple[int, ...]:
    """Return the axes after the batch. If all are fixed, `judge_engine` compares infer-dims."""
    own, what = tuple(map(int, shape[1:])), f"{quote(name)} is {dims(shape)}"
    if DYNAMIC not in own:
        return own
    if not is_image or len(own) != 3:
        message = f"{what}. nvinfer sizes only the batch, and a first input with four axes."
        raise _cannot_build(config, "onnx-file", message, "Export it with only a dynamic batch.")
    known = (own[-1], *own[:-1]) if config.order else own
    wanted = [
        letter if size == DYNAMIC else size for size, letter in zip(known, "CHW", strict=True)
    ]
    remedy = f"{config.write('infer-dims', wanted)}, with your sizes for the letters."
    if config.dims is None:
        raise _cannot_build(config, "infer-dims", f"{what}, and infer-dims is not set.", remedy)
    if any(size not in (DYNAMIC, given) for size, given in zip(known, config.dims, strict=True)):
        message = (
            f"{config.dims_key} is {';'.join(map(str, config.dims))} as channels, height and "
            f"width. The input order is {ORDERS[config.order]}, and {what}."
        )
        if known[0] not in (1, 3) and {1, 3} & set(own):
            remedy = config.write("network-input-order", 1 - config.order)
        raise _cannot_build(config, config.dims_key, message, remedy)
    return (*config.dims[1:], config.dims[0]) if config.order else config.dims
