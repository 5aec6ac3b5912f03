"""The precision options of a weakly typed build, which TensorRT 8 and 10 have."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from pytest_trt.facts.base import RunError, UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.captured import Device
from pytest_trt.facts.text import matching_key, names, quote
from pytest_trt.files.headers import read_header
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.host import Host

__tracebackhide__ = True

_T = TypeVar("_T")
_FLOATS = ("FLOAT", "HALF", "BF16")


def apply_precision(
    host: Host,
    network: api.INetworkDefinition,
    config: api.IBuilderConfig,
    options: BuildOptions,
    profiles: Sequence[api.IOptimizationProfile],
) -> None:
    release, device = host.release, cuda.find_device()
    flags = release.precision_flags(options, device if isinstance(device, Device) else None)
    for flag in flags:
        config.set_flag(release.member(host.trt.BuilderFlag, flag, "builder flag"))
    per_layer = options.layer_precisions or options.layer_output_types
    # nvinfer pins layers with the constraints turned off, and its options say so.
    if per_layer and not any(flag.endswith("_CONSTRAINTS") for flag in (*flags, *options.flags)):
        raise UsageError("Precisions of layers have no effect without --precisionConstraints.")
    data_type = partial(release.member, host.trt.DataType, kind="data type")
    for layer, dtype in _chosen(network, options.layer_precisions):
        layer.precision = data_type(dtype)
    for layer, dtypes in _chosen(network, options.layer_output_types):
        if len(dtypes) not in (1, layer.num_outputs):
            raise UsageError(f"{quote(layer.name)} needs one type, or {layer.num_outputs}.")
        for index in range(layer.num_outputs):
            layer.set_output_type(index, data_type(dtypes[index % len(dtypes)]))
    weak = cast(api.IBuilderConfig_weak, config)
    if options.calibration_cache is not None:
        weak.int8_calibrator = _calibrator(host, Path(options.calibration_cache))
    chosen = options.calibration_profile
    if chosen is None and options.calibration_cache is not None and profiles:
        chosen = 0
    if chosen is not None and not (
        0 <= chosen < len(profiles) and weak.set_calibration_profile(profiles[chosen])
    ):
        raise UsageError(f"Profile {chosen} cannot be the calibration profile.")


def missing_scales(options: BuildOptions, log: tuple[str, ...]) -> RunError | None:
    """Return the cause of a failed build, if its log says that INT8 had no scales."""
    if not any("no scaling factors" in line for line in log):
        return None
    if options.calibration_cache is None:
        summary = "INT8 needs scales, and there is neither a calibration cache nor a Q/DQ node"
        remedy = (
            "Add --calib=FILE with a calibration cache, or export the model with QuantizeLinear "
            "and DequantizeLinear nodes. trtexec makes scales up, which only suits timing."
        )
    else:
        summary = f"TensorRT took no scale from {quote(Path(options.calibration_cache).name)}"
        remedy = (
            "Calibrate this model again with this TensorRT. It ignores a cache from a newer "
            "release, and lines that name no tensor of the model."
        )
    return RunError(summary, log, rule="build-options-invalid", remedy=remedy)


def _chosen(
    network: api.INetworkDefinition, wanted: Mapping[str, _T]
) -> Iterator[tuple[api.ILayer_weak, _T]]:
    """Yield the layers that `wanted` names. A wildcard skips integers and shapes."""
    unused = set(wanted)
    for index in range(network.num_layers if wanted else 0):
        plain = network.get_layer(index)
        layer = cast(api.ILayer_weak, plain)
        if (key := matching_key(layer.name, wanted)) is not None:
            unused.discard(key)
            outputs = [plain.get_output(slot) for slot in range(layer.num_outputs)]
            floats = all(t.dtype.name in _FLOATS and not t.is_shape_tensor for t in outputs)
            if key == layer.name or floats:
                yield layer, wanted[key]
    if unused:
        raise UsageError(f"No layer is called {names(sorted(unused))}.")


def _calibrator(host: Host, path: Path) -> object:
    """Return a calibrator that only hands over a cache. trtexec would calibrate on noise."""
    if not path.is_file() or read_header(path).kind != "calibration-cache":
        raise UsageError(f"{path} has to be an INT8 calibration cache.")
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip().splitlines()
    cache = b"\n".join((*lines, b""))
    # TensorRT ignores a cache whose first line names another algorithm than the calibrator's.
    trt, algorithm = cast(api.Module_weak, host.trt), lines[0].rpartition(b"-")[2].strip()
    base = {
        b"EntropyCalibration2": trt.IInt8EntropyCalibrator2,
        b"EntropyCalibration": trt.IInt8EntropyCalibrator,
        b"MinMaxCalibration": trt.IInt8MinMaxCalibrator,
    }.get(algorithm)
    if base is None:
        raise UsageError(f"{path} has to be from an entropy or a min-max calibrator.")

    class Calibrator(base):  # type: ignore[misc, valid-type]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, inputs: object) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, data: object) -> None:
            """The file is the user's, and stays as it is."""

    return Calibrator()
