"""Judge how an engine is built against how it was built: its precision, and what it can do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.facts.build import PRECISION_FLAGS
from pytest_trt.facts.build_settings import DEFAULTS
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.snapshot import BuilderSettings, Snapshot
from pytest_trt.facts.text import names, quote
from pytest_trt.rules.table import RULES

if TYPE_CHECKING:
    from pytest_trt.files.onnx_graph import Graph

_BY_FLAG: tuple[Precision, ...] = ("INT8", "FP16", "BF16")  # The others need Q/DQ nodes.
_HALVES: dict[int, Precision] = {10: "FP16", 16: "BF16"}  # By TensorProto.DataType.
_PINS = ("layer_precisions", "layer_output_types")
# Version 1 of a snapshot's settings has none of these.
_SINCE_2 = ("network", "int8_scales", "calibration_profile", *_PINS)
# It has these only where they differed from the defaults of the TensorRT that wrote it.
_BY_MACHINE = ("tactic_sources", "preview_features", "dla_core", "average_timing_iterations")

# Each has names of settings and of builder flags.
_PRECISION = {*PRECISION_FLAGS, "TF32", "STRICT_NANS", "STRICT_TYPES", *_SINCE_2}
_CAPABILITY = {
    *("REFIT", "REFIT_IDENTICAL", "REFIT_INDIVIDUAL", "STRIP_PLAN", "WEIGHT_STREAMING"),
    *("VERSION_COMPATIBLE", "EXCLUDE_LEAN_RUNTIME", "DISTRIBUTIVE_INDEPENDENCE"),
    *("hardware_compatibility_level", "runtime_platform", "engine_capability"),
    *("default_device_type", "plugins_to_serialize"),
}


def asked_in(settings: BuilderSettings | None) -> list[Precision]:
    """Return the precisions that a build's flags give to a model in FP32, the narrowest first."""
    given = settings or {}
    asked = [each for each in _BY_FLAG if f"+{each}" in _entries(given, "flags")]
    # As with --best and no --calib, or with a model that has Q/DQ nodes.
    has_no_scales = len(asked) > 1 and "int8_scales" not in given
    return [each for each in asked if each != "INT8" or not has_no_scales]


def built_into(graph: Graph | None) -> set[Precision]:
    """Return the narrow types of a model's weights. INT8 stands for Q/DQ nodes of any type."""
    if graph is None:
        return set()
    types = {_HALVES[each.data_type] for each in graph.constants if each.data_type in _HALVES}
    is_quantized = any(node.operator.endswith("DequantizeLinear") for node in graph.nodes)
    return types | {"INT8"} if is_quantized else types


def compare_builds(old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return the changes among the settings that both snapshots have recorded."""
    if old.builder_config is None or new.builder_config is None:
        return []
    was, now = old.builder_config, new.builder_config
    if old.builder_config_version < new.builder_config_version:
        now = _as_version_1(now, was)
    elif old.builder_config_version > new.builder_config_version:
        was = _as_version_1(was, now)
    return compare_settings(was, now)


def compare_settings(old: BuilderSettings, new: BuilderSettings) -> list[Finding]:
    """Return at most one finding each for precision, for lost capabilities and for the rest."""
    kept = set(_capabilities(new))
    lost = [f"The engine can no longer {each}." for each in _capabilities(old) if each not in kept]
    breaking = _PRECISION | _CAPABILITY if lost else _PRECISION

    def changed(rule: str, wanted: Callable[[str], bool], *more: str) -> Iterator[Finding]:
        if rows := _rows(_part(old, wanted), _part(new, wanted)):
            lines = (f"{name}: was {was}, is {now}" for name, was, now in rows)
            change = "; ".join(f"{name}: {was} -> {now}" for name, was, now in rows)
            message = "\n".join((*lines, *more))
            yield RULES[rule].finding(message, field="builder_config", change=change)

    return [
        *changed("precision-changed", _PRECISION.__contains__),
        *(changed("capability-lost", _CAPABILITY.__contains__, *lost) if lost else ()),
        *changed("builder-config-changed", lambda name: name not in breaking),
    ]


def judge_unrecorded(stored: Snapshot, current: Snapshot, label: str) -> list[Finding]:
    """Return a finding if an update would record settings that `stored` cannot be held to.

    A build with only defaults needs no record: its first other setting gets this finding.
    """
    if not current.builder_config or not (what := _uncompared(stored, current)):
        return []
    message = f"{label} does not record {what}, so a change to that would pass."
    return [RULES["builder-config-unverified"].finding(message, field="builder_config")]


def uncompared_settings(*snapshots: Snapshot) -> list[str]:
    """Return what only some of these snapshots have recorded."""
    what = _uncompared(*snapshots)
    return [f"{what}, which only one side has recorded"] if what else []


def keep_settings(old: Snapshot, new: Snapshot) -> Snapshot:
    """Return `new`, with the settings of `old` if it has none, as an engine file has not."""
    if new.builder_config is not None:
        return new
    version = old.builder_config_version
    return replace(new, builder_config=old.builder_config, builder_config_version=version)


def _uncompared(*snapshots: Snapshot) -> str | None:
    recorded = [s.builder_config for s in snapshots if s.builder_config is not None]
    if 0 < len(recorded) < len(snapshots):
        return "the builder's settings"
    if len({snapshot.builder_config_version for snapshot in snapshots}) < 2:
        return None
    present = {name for settings in recorded for name in settings}
    # Constraints are there for pins, which version 1 may have had.
    if any(flag.endswith("_CONSTRAINTS") for each in recorded for flag in _entries(each, "flags")):
        present.add("layer_precisions")
    lacking = [name for name in _SINCE_2 if name in present]
    return f"some of the builder's settings ({names(lacking)})" if lacking else None


def _as_version_1(settings: BuilderSettings, other: BuilderSettings) -> BuilderSettings:
    """Return those of the settings that the writer of `other` is sure to have recorded."""
    kept = {name: value for name, value in settings.items() if name not in _SINCE_2}
    for name in (name for name in _BY_MACHINE if name in kept):
        if name not in other:
            del kept[name]
        elif shared := tuple(e for e in _entries(kept, name) if e in _entries(other, name)):
            kept[name] = shared
    return kept


def _entries(settings: BuilderSettings, name: str) -> tuple[str, ...]:
    value = settings.get(name)
    return value if isinstance(value, tuple) else ()


def _part(settings: BuilderSettings, wanted: Callable[[str], bool]) -> BuilderSettings:
    """Return the settings and the flags with the wanted names. A default counts as not set."""
    flags = tuple(flag for flag in _entries(settings, "flags") if wanted(flag[1:]))
    others = {n: value for n, value in settings.items() if n != "flags" and wanted(n)}
    part: BuilderSettings = {"flags": flags, **others}
    return {
        name: tuple(sorted(value, key=_unsigned))
        if isinstance(value, tuple) and name not in _PINS
        else value
        for name, value in part.items()
        if value not in ((), DEFAULTS.get(name))
    }


def _unsigned(entry: str) -> str:
    return entry.lstrip("+-")


def _rows(old: BuilderSettings, new: BuilderSettings) -> list[tuple[str, str, str]]:
    """Return each changed setting's name, old value and new value."""

    def show(settings: BuilderSettings, name: str, unchanged: Collection[str]) -> str:
        if name in _PINS:
            pins = (quote(pin) for pin in _entries(settings, name) if pin not in unchanged)
            return " ".join(pins) or "not pinned"
        value = settings.get(name, "the default")
        return " ".join(value) if isinstance(value, tuple) else str(value)

    def row(name: str) -> tuple[str, str, str]:
        was, now = set(_entries(old, name)), set(_entries(new, name))
        unchanged = was & now if was != now else set()  # With the same pins, their order differs.
        return quote(name), show(old, name, unchanged), show(new, name, unchanged)

    return [row(name) for name in old | new if old.get(name) != new.get(name)]


def _capabilities(settings: BuilderSettings) -> list[str]:
    """Return what whoever loads the engine may rely on. Each completes "The engine can"."""
    on = {flag[1:] for flag in _entries(settings, "flags") if flag.startswith("+")}
    hardware, platform, runtime, device = (
        settings.get(name, DEFAULTS[name])
        for name in (
            "hardware_compatibility_level",
            "runtime_platform",
            "engine_capability",
            "default_device_type",
        )
    )
    plugins = _entries(settings, "plugins_to_serialize")
    has_runtime = "VERSION_COMPATIBLE" in on and "EXCLUDE_LEAN_RUNTIME" not in on
    able = {
        "be refitted": on & {"REFIT", "REFIT_IDENTICAL", "REFIT_INDIVIDUAL", "STRIP_PLAN"},
        "take other weights": on & {"REFIT", "REFIT_INDIVIDUAL"},
        "take other weights in every layer": "REFIT" in on,
        "run without a refit": "STRIP_PLAN" not in on,
        "stream its weights": "WEIGHT_STREAMING" in on,
        "load in a later TensorRT": "VERSION_COMPATIBLE" in on,
        "load without a separate lean runtime": has_runtime or "VERSION_COMPATIBLE" not in on,
        "load where host code is not allowed": not has_runtime and not plugins,
        "give equal results along a distributive axis": "DISTRIBUTIVE_INDEPENDENCE" in on,
        "run on other GPUs of its compute capability": hardware != "NONE",
        "run on every GPU from Ampere on": hardware == "AMPERE_PLUS",
        f"run on the platform {platform}": True,
        f"load in the {runtime} runtime": True,
        f"run on the {device}": True,
        **{f"load without the library {quote(plugin)}": True for plugin in plugins},
    }
    return [capability for capability, has in able.items() if has]
