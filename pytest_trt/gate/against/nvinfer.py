"""An engine that nvinfer builds has its settings in two places: the config, and the snapshot."""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from pytest_trt.consumers.deepstream.building import (
    CALIBRATION,
    FORMATS,
    LAYERS,
    MODE,
    builder_options,
)
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.copies import saves_its_engine
from pytest_trt.consumers.source import ConfigError
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.facts.findings import has_error
from pytest_trt.facts.snapshot import BuilderSettings, Snapshot
from pytest_trt.rules.build_settings import compare_builds
from pytest_trt.settings.project import ModelSettings
from pytest_trt.trtexec import parse_flags


def is_of_a_copy(settings: ModelSettings, config: NvinferConfig, contract: Snapshot) -> bool:
    """Return whether a snapshot has the builder's defaults, though nvinfer built with others."""
    if not config.builds_onnx or settings.script or settings.command or settings.engine:
        return False

    def differs(other: BuilderSettings) -> bool:
        return has_error(compare_builds(contract, replace(contract, builder_config=other)))

    with contextlib.suppress(ConfigError, UsageError):
        shipped = saves_its_engine(config, parse_flags(settings.build))
        return not shipped and not differs({}) and all(map(differs, _settings(config)))
    return False


def told_by_contracts(
    was: NvinferConfig, now: NvinferConfig, old: Snapshot, new: Snapshot
) -> set[str]:
    """Return the keys whose change shows in the contracts, and so has its finding there."""
    if not (_follows(old, was) and _follows(new, now)):
        return set()
    told = {MODE, CALIBRATION, "strongly-typed", "enable-dla"}
    pins = [(each.builder_config or {}).get("layer_precisions") for each in (old, new)]
    types = [[(t.dtype, t.format) for t in each.outputs.values()] for each in (old, new)]
    shown = {LAYERS: pins[0] != pins[1], FORMATS: types[0] != types[1]}
    return told | set(filter(shown.get, shown))


def _follows(contract: Snapshot, config: NvinferConfig) -> bool:
    with contextlib.suppress(ConfigError):
        recorded = contract.builder_config_version >= 2 and config.builds_onnx
        return recorded and not config.builder and contract.builder_config in _settings(config)
    return False


def _settings(config: NvinferConfig) -> list[BuilderSettings]:
    """Return what the config gives without its calibration file, and with it."""
    caches = (None, config.properties.text(CALIBRATION) or None)
    return [settings_of(builder_options(config, cache)) for cache in caches]
