"""Build a plan from an ONNX file."""

from __future__ import annotations

import math
from pathlib import Path

from pytest_trt.facts.base import RunError, UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.requests import BuildOptions, IOFormat
from pytest_trt.facts.snapshot import DYNAMIC, Range
from pytest_trt.facts.text import count, dims, nearest, quote
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.network import inputs_of, outputs_of, read_network


def build(host: Host, onnx: Path, options: BuildOptions, plan: Path) -> BindingReport:
    """Write the engine to `plan`, and return its bindings as the network tells them."""
    trt, logger = host.trt, host.log.logger
    precisions = host.line.precision_flags(options)
    with host.log.capture():  # With no GPU, RTX logs a CUDA error here and builds all the same.
        builder = trt.Builder(logger)
        network = builder.create_network(host.line.network_flags(options))
        config = builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    with host.log.capture() as messages:
        if not parser.parse_from_file(str(onnx)):
            errors = [_describe(parser.get_error(index)) for index in range(parser.num_errors)]
            raise RunError("TensorRT cannot parse the model", tuple(errors or messages.errors))
    inputs = inputs_of(network)
    _check_profiles(inputs, options)
    _set_formats(host, inputs, options.input_formats, options, "--inputIOFormats")
    _set_formats(host, outputs_of(network), options.output_formats, options, "--outputIOFormats")
    with host.log.capture() as messages:
        for flag in precisions:
            config.set_flag(flag)
        for name, on in options.flags.items():
            (config.set_flag if on else config.clear_flag)(trt.BuilderFlag.__members__[name])
        if options.optimization_level is not None:
            config.builder_optimization_level = options.optimization_level
        for ranges in options.profiles:
            profile = builder.create_optimization_profile()
            for tensor in inputs:
                if allowed := ranges.get(tensor.name):
                    setter = (
                        profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
                    )
                    setter(tensor.name, allowed.min, allowed.opt, allowed.max)
            messages.require(config.add_optimization_profile(profile) >= 0, "a profile is invalid")
        messages.require(True, "TensorRT refused the build options")
        serialized = builder.build_serialized_network(network, config)
        # A logged error is no failure here: the builder logs one for a tactic that it then skips.
        if serialized is None:
            raise messages.error("TensorRT cannot build the model")
    plan.write_bytes(serialized)
    return read_network(host, network, options)


def _describe(error: api.ParserError) -> str:
    if error.node() < 0:
        return error.desc().strip()
    node = f"node {error.node()} {quote(error.node_name())} ({error.node_operator()})"
    return f"{node}: {error.desc().strip()}"


def _check_profiles(inputs: list[api.ITensor], options: BuildOptions) -> None:
    """Refuse what trtexec would pass over or guess: it builds a missing shape as all ones."""
    listed = "The inputs are " + ", ".join(f"{quote(t.name)} {dims(t.shape)}" for t in inputs) + "."
    known = [tensor.name for tensor in inputs]
    for index, ranges in enumerate(options.profiles or ({},)):
        for name in ranges:
            if name not in known:
                raise UsageError(f"{quote(name)} is not an input. {nearest(name, known)} {listed}")
        for tensor in inputs:
            name = quote(tensor.name)
            if tensor.name in ranges:
                if not _suits(tensor, ranges[tensor.name]):
                    raise UsageError(f"{name} cannot take {ranges[tensor.name]}. {listed}")
            elif tensor.is_shape_tensor or DYNAMIC in tuple(tensor.shape):
                what = "values" if tensor.is_shape_tensor else "shapes"
                raise UsageError(
                    f"Profile {index} gives no {what} for {name}. Name it in --minShapes, "
                    f"--optShapes and --maxShapes. {listed}"
                )


def _suits(tensor: api.ITensor, allowed: Range) -> bool:
    shape = tuple(tensor.shape)
    if tensor.is_shape_tensor:
        return len(allowed.min) == math.prod(shape)
    return len(allowed.min) == len(shape) and all(
        low >= 0 and (size == DYNAMIC or low == size == high)
        for size, low, high in zip(shape, allowed.min, allowed.max, strict=True)
    )


def _set_formats(
    host: Host,
    tensors: list[api.ITensor],
    entries: tuple[IOFormat, ...],
    options: BuildOptions,
    flag: str,
) -> None:
    if len(entries) not in (0, 1, len(tensors)):
        raise UsageError(
            f"{flag} needs one entry, or one for each of {count(len(tensors), 'tensor')}."
        )
    formats = host.trt.TensorFormat.__members__
    for index, tensor in enumerate(tensors if entries else ()):
        entry = entries[index % len(entries)]
        if entry.dtype is not None:
            host.line.set_io_dtype(tensor, entry.dtype, options)
        tensor.allowed_formats = sum({1 << int(formats[name]) for name in entry.formats})
