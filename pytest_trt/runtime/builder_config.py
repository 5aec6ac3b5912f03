"""Put build options into an IBuilderConfig, and read one back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from pytest_trt.facts.base import UNKNOWN, UsageError
from pytest_trt.facts.build import PRECISION_FLAGS, BuilderConfig, BuildOptions, redact_value
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.releases import CONFIG_PROPERTIES, Release

__tracebackhide__ = True

_TRTEXEC_TIMING_ITERATIONS = 8  # The builder's own default is 1.


def apply_options(host: Host, config: api.IBuilderConfig, options: BuildOptions) -> None:
    """Set all but profiles and precision. TensorRT drops some values, so each is read back."""
    trt, release = host.trt, host.release

    require, members = partial(_require, release), partial(_members, release)
    with host.log.capture():
        if release.has_timing_caches:
            release.set_config(config, "average_timing_iterations", _TRTEXEC_TIMING_ITERATIONS)
        for field in CONFIG_PROPERTIES:
            if (value := getattr(options, field)) is not None:
                shown = redact_value(value) if field == "remote_auto_tuning_config" else value
                require(release.set_config(config, field, value), f"{field} = {shown}", field)
        flags = {name: on for name, on in options.flags.items() if name not in PRECISION_FLAGS}
        for flag, on in members(trt.BuilderFlag, flags, "builder flag"):
            (config.set_flag if on else config.clear_flag)(flag)
        for flag, on in members(trt.BuilderFlag, flags, "builder flag"):
            ignored = on and release.ignores(flag.name)
            require(config.get_flag(flag) == on and not ignored, f"the builder flag {flag.name}")
        for source, on in members(trt.TacticSource, options.tactic_sources, "tactic source"):
            mask = config.get_tactic_sources() & ~(1 << int(source)) | on << int(source)
            require(config.set_tactic_sources(mask), f"the tactic source {source.name}")
        for feature, on in members(trt.PreviewFeature, options.preview_features, "preview feature"):
            config.set_preview_feature(feature, on)
            require(
                config.get_preview_feature(feature) == on, f"the preview feature {feature.name}"
            )
        for pool, size in members(trt.MemoryPoolType, options.memory_pools, "memory pool"):
            if 0 <= size < 2**63:
                config.set_memory_pool_limit(pool, size)
            require(config.get_memory_pool_limit(pool) == size, f"{size:,} bytes for {pool.name}")
        if plugins := options.plugins_to_serialize:
            field = "plugins_to_serialize"
            require(release.serialize_plugins(config, plugins), field, field)
        if options.profile_stream is not None:
            config.profile_stream = options.profile_stream


def _require(release: Release, honoured: bool, what: str, name: str = "") -> None:
    if not honoured:
        raise UsageError(f"{release.library} cannot honour {what}. {release.needs(name)}")


def _members(
    release: Release, enum: api.Enum, wanted: Mapping[str, Any], kind: str
) -> list[tuple[api.Member, Any]]:
    return [
        (release.member(enum, name, kind), value)
        for name, value in wanted.items()
        if name in enum.__members__ or value is not False  # What it lacks is as good as off.
    ]


def _values(host: Host, config: api.IBuilderConfig) -> dict[str, Any]:
    trt = host.trt

    def canonical(enum: api.Enum) -> list[api.Member]:
        # STRIP_PLAN and WEIGHTLESS share a number in TensorRT 10.
        return [member for name, member in sorted(enum.__members__.items()) if name != "WEIGHTLESS"]

    def name(member: api.Member) -> str:
        return member.name.replace("WEIGHTLESS", "STRIP_PLAN")

    sources = config.get_tactic_sources()
    with host.log.capture():
        return {
            "flags": [name(f) for f in canonical(trt.BuilderFlag) if config.get_flag(f)],
            "tactic_sources": [
                s.name for s in canonical(trt.TacticSource) if sources >> int(s) & 1
            ],
            "preview_features": [
                f.name for f in canonical(trt.PreviewFeature) if config.get_preview_feature(f)
            ],
            "memory_pools": {
                p.name: config.get_memory_pool_limit(p) for p in canonical(trt.MemoryPoolType)
            },
            **{field: host.release.get_config(config, field) for field in CONFIG_PROPERTIES},
        }


def read_config(
    host: Host,
    config: api.IBuilderConfig,
    untouched: api.IBuilderConfig,
    options: BuildOptions,
) -> BuilderConfig:
    """Return what `config` holds. `untouched` is a new one, which tells this machine's defaults."""
    values, defaults = _values(host, config), _values(host, untouched)
    # TensorRT takes these defaults from the GPU. A size that was asked for always counts.
    for pool, size in values["memory_pools"].items():
        if size == defaults["memory_pools"][pool] and pool not in options.memory_pools:
            values["memory_pools"][pool] = "default"
    as_ever = values["l2_limit_for_tiling"] == defaults["l2_limit_for_tiling"] != UNKNOWN
    if as_ever and options.l2_limit_for_tiling is None:
        values["l2_limit_for_tiling"] = "default"
    if (remote := values["remote_auto_tuning_config"]) != UNKNOWN:
        values["remote_auto_tuning_config"] = redact_value(remote)
    document = values | {
        "line": str(host.release.library),
        "plugins_to_serialize": host.release.serialized_plugins(config),
        "optimization_profile_count": config.num_optimization_profiles,
        "has_calibration_profile": host.release.has_calibration_profile(config),
        "has_progress_monitor": host.release.has_progress_monitor,
        "has_timing_cache": host.release.has_timing_caches
        and config.get_timing_cache() is not None,
        "is_profile_stream_set": bool(config.profile_stream),
        "settings": settings_of(options),
        "diagnostics": [
            f"{field}: {host.release.library} has no such setting"
            for field in CONFIG_PROPERTIES
            if values[field] == UNKNOWN
        ],
    }
    return msgspec.convert(document, BuilderConfig)
