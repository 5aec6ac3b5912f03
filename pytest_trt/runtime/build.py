"""Build a plan from an ONNX file, or from a function that fills a network."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from pytest_trt.facts.base import RunError, TimingCacheError, UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import BuildOptions, Built, Recipe
from pytest_trt.facts.captured import Device
from pytest_trt.facts.precision import Precision, coarsest, precision_of
from pytest_trt.facts.snapshot import Mode, Range
from pytest_trt.runtime import api, build_profiles, cuda
from pytest_trt.runtime.builder_config import apply_options, read_config
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.network import inputs_of, outputs_of, read_network
from pytest_trt.runtime.precision import apply_precision, missing_scales
from pytest_trt.runtime.progress import monitoring
from pytest_trt.runtime.tactics import build_recording, unrecorded_convolutions
from pytest_trt.runtime.timing_cache import TimingCache
from pytest_trt.runtime.weights import nan_weights, require_external_data

__tracebackhide__ = True

NetworkSource = Path | Callable[[Any], object]


def build(
    host: Host,
    source: NetworkSource,
    recipe: Recipe,
    plan: Path,
    show_progress: Callable[[str], object] = lambda line: None,
    timing_cache: TimingCache | None = None,
) -> Built:
    """Write the engine to `plan`. `timing_cache` takes the place of the options' file."""
    release, options = host.release, recipe.options
    not_applied = release.precision_not_applied(options, may_stand_in=recipe.may_stand_in)
    if recipe.replay is not None and release.tactic_method is None:
        raise UsageError(f"{release.library} cannot replay tactics: it has no way to choose one.")
    recording = recipe.record_tactics and release.tactic_method is not None
    builder = host.create_builder()
    with host.log.capture():
        network = builder.create_network(release.network_flags(options))
        config, untouched = builder.create_builder_config(), builder.create_builder_config()
    # The parser, or what the function returns, owns the weights until the build is over.
    owner = _parse(host, network, source, options) if isinstance(source, Path) else source(network)
    ranges = _configure(host, builder, network, config, options)
    if isinstance(source, Path) and options.flags.get("VERSION_COMPATIBLE"):
        _embed_parsed_plugins(host, builder, cast(api.OnnxParser, owner), config, options)
    cache, ignored = _timing_cache(host, options, timing_cache, recording=recording)
    with host.log.capture(), monitoring(release, config, show_progress):
        if cache is not None:
            cache.attach(config)
        snapshot = read_config(host, config, untouched, options)
        serialize = partial(_serialize, host, builder, network, config, options)
        if recording:
            serialized, tactics = build_recording(host, config, recipe.replay, serialize)
        else:
            serialized, tactics = serialize(), None
    plan.write_bytes(serialized)
    if cache is not None and timing_cache is None:
        cache.save()
    unrecorded = unrecorded_convolutions(network, tactics)
    bindings, bad_points = _read_plan(host, plan, options) or read_network(host, network, ranges)
    if isinstance(cuda.find_device(), Device):
        bad_points = ()
    precision = _precision(host, network)
    del owner
    nan = nan_weights(source) if isinstance(source, Path) else ()
    return Built(
        bindings, snapshot, tactics, not_applied, ignored, precision, unrecorded, bad_points, nan
    )


def _configure(
    host: Host,
    builder: api.Builder,
    network: api.INetworkDefinition,
    config: api.IBuilderConfig,
    options: BuildOptions,
) -> tuple[dict[str, Range], ...]:
    """Apply the options to the network and the config, and return the profiles."""
    if not network.num_outputs:
        raise UsageError("The network has no output. Mark one with network.mark_output().")
    with host.log.capture() as messages:
        inputs, outputs = inputs_of(network), outputs_of(network)
        ranges = build_profiles.resolve(inputs, options.profiles)
        if not ranges and host.release.needs_a_profile(outputs):
            ranges = ({},)
        _set_formats(host, inputs, "INPUT", options)
        _set_formats(host, outputs, "OUTPUT", options)
        apply_options(host, config, options)
        if options.decomposable_attentions:
            host.release.decompose_attentions(network, options.decomposable_attentions)
        profiles = [build_profiles.create(builder, inputs, each) for each in ranges]
        added = all(config.add_optimization_profile(profile) >= 0 for profile in profiles)
        if not host.release.is_strongly_typed(options):
            apply_precision(host, network, config, options, profiles)
        messages.require(added, "TensorRT refused the build options")
    return ranges


def _embed_parsed_plugins(
    host: Host,
    builder: api.Builder,
    parser: api.OnnxParser,
    config: api.IBuilderConfig,
    options: BuildOptions,
) -> None:
    """A later TensorRT may lack the plugins that the parser chose, so trtexec puts them in."""
    with host.log.capture():
        used = host.release.load_parsed_plugins(builder, parser)
        if used and not options.flags.get("EXCLUDE_LEAN_RUNTIME"):
            paths = dict.fromkeys((*options.plugins_to_serialize, *used))
            host.release.serialize_plugins(config, list(paths))


def _serialize(
    host: Host,
    builder: api.Builder,
    network: api.INetworkDefinition,
    config: api.IBuilderConfig,
    options: BuildOptions,
) -> memoryview:
    with host.log.capture() as messages:
        serialized = builder.build_serialized_network(network, config)
    _refuse_misses(options, messages.errors)
    # Another logged error is not a failure: the builder logs one for a tactic that it skips.
    if serialized is None:
        error = messages.error("TensorRT cannot build the model")
        raise missing_scales(options, error.log) or error
    return serialized


def _read_plan(
    host: Host, plan: Path, options: BuildOptions
) -> tuple[BindingReport, tuple[()]] | None:
    """Return the engine's own bindings, where the network cannot tell them and the plan loads."""
    if host.release.updates_network_shapes or options.foreign_runtime:
        return None
    try:
        engine = Engine(host, plan, allow_host_code=True, embedded=options.plugins_to_serialize)
        with contextlib.closing(engine):
            engine.read_output_shapes(engine.create_context())
            return engine.bindings, ()
    except RunError:  # The `load` check reports that.
        return None


def _precision(host: Host, network: api.INetworkDefinition) -> Precision:
    layers = map(network.get_layer, range(network.num_layers))
    with host.log.capture():
        types = {layer.get_output(0).dtype.name for layer in layers if layer.num_outputs}
    return coarsest(map(precision_of, types)) or "FP32"


def _parse(
    host: Host, network: api.INetworkDefinition, onnx: Path, options: BuildOptions
) -> api.OnnxParser:
    require_external_data(onnx)
    parser = host.trt.OnnxParser(network, host.log.logger)
    host.release.prepare_parser(parser, options)
    with host.log.capture() as messages:
        parsed = parser.parse_from_file(str(onnx))
    if not parsed:
        errors = [_describe(host, parser.get_error(index)) for index in range(parser.num_errors)]
        # TensorRT 8 names the node and its operator only in the log.
        raise RunError("TensorRT cannot parse the model", (*errors, *messages.errors[:1]))
    return parser


def _describe(host: Host, error: api.ParserError) -> str:
    reason = error.desc().strip()
    return reason if error.node() < 0 else f"{host.release.describe_node(error)}: {reason}"


def _timing_cache(
    host: Host, options: BuildOptions, given: TimingCache | None, *, recording: bool
) -> tuple[TimingCache | None, str | None]:
    """Return the cache to attach, or why the one that was asked for is not."""
    wanted = given is not None or options.timing_cache is not None
    reason = None
    if not host.release.has_timing_caches:
        reason = host.release.no_timing_caches
    elif recording:
        reason = "To record tactics, every layer has to be timed again."
    elif options.flags.get("DISABLE_TIMING_CACHE"):
        reason = "--noBuilderCache turns the timing cache off."
    if options.flags.get("ERROR_ON_TIMING_CACHE_MISS") and (reason or not wanted):
        raise UsageError(f"No miss could fail this build. {reason or 'It has no timing cache.'}")
    if reason or not wanted:
        return None, reason if wanted else None
    return given or TimingCache(host, Path(options.timing_cache or "")), None


def _refuse_misses(options: BuildOptions, errors: list[str]) -> None:
    """In strict mode TensorRT logs an error for a miss, and may build all the same."""
    if options.flags.get("ERROR_ON_TIMING_CACHE_MISS") and errors:
        missed = tuple(error for error in errors if "cache" in error.lower())
        if missed:
            raise TimingCacheError(
                "The timing cache lacks an entry that this build needs.", missed, miss=True
            )
        raise RunError("TensorRT logged an error in a strict build", tuple(errors))


def _set_formats(host: Host, tensors: list[api.ITensor], mode: Mode, options: BuildOptions) -> None:
    for tensor, entry in zip(tensors, options.formats_of(mode, len(tensors)), strict=True):
        if entry is None:
            continue
        if entry.dtype is not None:
            host.release.set_io_dtype(tensor, entry.dtype, options)
        formats = (host.release.member(host.trt.TensorFormat, n, "format") for n in entry.formats)
        tensor.allowed_formats = sum({1 << int(member) for member in formats})
