"""The builder's settings as a snapshot stores them. They follow from the build options alone.

So they are the same with any builder and with none, however the options were spelled.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import PurePath

from pytest_trt.facts.build import BuildOptions, redact_value
from pytest_trt.facts.snapshot import BuilderSettings

# The options that are stored as they are, each with what TensorRT or trtexec has by default.
DEFAULTS: dict[str, int | str] = {
    "average_timing_iterations": 8,
    "default_device_type": "GPU",
    "dla_core": -1,
    "engine_capability": "STANDARD",
    "hardware_compatibility_level": "NONE",
    "l2_limit_for_tiling": -1,
    "max_aux_streams": -1,
    "max_tactics": -1,
    "optimization_level": 3,
    "profiling_verbosity": "LAYER_NAMES_ONLY",
    "runtime_platform": "SAME_AS_BUILD",
    "tiling_optimization_level": "NONE",
    "calibration_profile": 0,
}
# These say how a build is carried out, and leave the engine as it is.
_PROCEDURAL = ("ERROR_ON_TIMING_CACHE_MISS", "EDITABLE_TIMING_CACHE", "MONITOR_MEMORY")


def settings_of(options: BuildOptions) -> BuilderSettings:
    """Return what shapes the engine and differs from the defaults, in a fixed order."""
    pools = sorted(options.memory_pools.items())
    output_types = {layer: "+".join(types) for layer, types in options.layer_output_types.items()}
    given = {name: getattr(options, name) for name in DEFAULTS}
    settings: BuilderSettings = {
        "flags": _signed(_flags(options)),
        "tactic_sources": _signed(options.tactic_sources),
        "preview_features": _signed(options.preview_features),
        **{f"{pool.lower()}_limit": size for pool, size in pools},
        **{name: value for name, value in given.items() if value not in (None, DEFAULTS[name])},
        "remote_auto_tuning_config": redact_value(options.remote_auto_tuning_config or ""),
        "plugins_to_serialize": tuple(
            sorted(PurePath(plugin).name for plugin in options.plugins_to_serialize)
        ),
        "decomposable_attentions": tuple(sorted(set(options.decomposable_attentions))),
        "network": "STRONGLY_TYPED" if options.strongly_typed else "",
        "int8_scales": "CALIBRATION_CACHE" if options.calibration_cache else "",
        "layer_precisions": _pins(options.layer_precisions),
        "layer_output_types": _pins(output_types),
    }
    return {name: value for name, value in settings.items() if value not in ("", ())}


def _flags(options: BuildOptions) -> dict[str, bool]:
    """Return the flags that differ from a new config's, in which only TF32 is set."""
    flags = {name.replace("WEIGHTLESS", "STRIP_PLAN"): on for name, on in options.flags.items()}
    flags |= dict.fromkeys(options.implied_precision_flags, True)
    return {n: on for n, on in flags.items() if on != (n == "TF32") and n not in _PROCEDURAL}


def _signed(members: Mapping[str, bool]) -> tuple[str, ...]:
    return tuple(f"{'+' if on else '-'}{name}" for name, on in sorted(members.items()))


def _pins(types: Mapping[str, str]) -> tuple[str, ...]:
    """Return `layer:TYPE` entries. Only among wildcards of different types does order matter."""
    exact = sorted(pin for pin in types.items() if "*" not in pin[0])
    wild = (pin for pin in types.items() if "*" in pin[0])
    runs = (sorted(run) for _, run in itertools.groupby(wild, lambda pin: pin[1]))
    return tuple(f"{layer}:{dtype}" for layer, dtype in itertools.chain(exact, *runs))
