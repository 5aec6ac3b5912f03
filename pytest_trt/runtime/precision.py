"""The precision options of a weakly typed build, which only TensorRT 10 has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar, cast

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import PRECISION_FLAGS, BuildOptions
from pytest_trt.facts.text import matching_key, names, quote
from pytest_trt.files.headers import read_header
from pytest_trt.runtime import api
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
    flags = [flag for flag in PRECISION_FLAGS if options.flags.get(flag)]
    if options.dla_core is not None and "INT8" not in flags:
        flags.append("FP16")  # As trtexec does: a DLA has no FP32.
    for flag in flags:
        if flag not in host.trt.BuilderFlag.__members__:
            raise UsageError(f"{host.line.library} has no {flag} precision.")
        config.set_flag(host.trt.BuilderFlag.__members__[flag])
    per_layer = options.layer_precisions or options.layer_output_types
    if per_layer and not any(flag.endswith("_CONSTRAINTS") for flag in flags):
        raise UsageError("Precisions of layers have no effect without --precisionConstraints.")
    types = host.trt.DataType.__members__
    for layer, dtype in _chosen(network, options.layer_precisions):
        layer.precision = types[dtype]
    for layer, dtypes in _chosen(network, options.layer_output_types):
        if len(dtypes) not in (1, layer.num_outputs):
            raise UsageError(f"{quote(layer.name)} needs one type, or {layer.num_outputs}.")
        for index in range(layer.num_outputs):
            layer.set_output_type(index, types[dtypes[index % len(dtypes)]])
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


def _chosen(
    network: api.INetworkDefinition, wanted: Mapping[str, _T]
) -> Iterator[tuple[api.ILayer_weak, _T]]:
    """Yield the layers that `wanted` names. A wildcard passes over integers and shapes."""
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
    cache = path.read_bytes()

    class Calibrator(cast(api.Module_weak, host.trt).IInt8EntropyCalibrator2):  # type: ignore[misc]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, inputs: object) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, data: object) -> None:
            """The file is the user's, and stays as it is."""

    return Calibrator()
