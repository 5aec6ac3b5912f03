"""Put findings about an engine that nvinfer builds in the terms of its config."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from pytest_trt.consumers.deepstream import building
from pytest_trt.consumers.deepstream.building import (
    CALIBRATION,
    FORMATS,
    LAYERS,
    MODE,
    NvinferBuild,
)
from pytest_trt.consumers.deepstream.judge import planar
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, BuilderSettings, Snapshot, TensorContract
from pytest_trt.facts.text import names, quote

_FLAG = re.compile(r"--\w+(Shapes|IOFormats)")
_ASKED_BY = {
    "DLA": "enable-dla",
    "STRONGLY": "strongly-typed",
    "calib": CALIBRATION,
    "layers": LAYERS,
}
_SHAPES = ("profile-", "dimension-")


def explain_changes(
    build: NvinferBuild, old: Snapshot, new: Snapshot, changes: list[Finding]
) -> list[Finding]:
    """Return the changes, each with the line of the config that would undo it."""
    return [_explain(build, old, new, change) for change in once_per_cause(old, new, changes)]


def once_per_cause(old: Snapshot, new: Snapshot, changes: list[Finding]) -> list[Finding]:
    """batch-size moves the first axis of every input. The image's finding stands for all."""
    image = next(iter(new.inputs), "")
    told = {c.rule for c in changes if c.tensor == image and _only_batch(c, old, new)}
    return [
        change
        for change in changes
        if change.tensor == image or change.rule not in told or not _only_batch(change, old, new)
    ]


def explain_failure(build: NvinferBuild, failure: Finding) -> Finding:
    """Return why the build has failed, where the options that the config gave are at fault."""
    config, options = build.config, build.options
    if failure.rule == "target-lacks-feature" and failure.message.startswith("The build"):
        return _explain_lack(build, failure)
    if failure.rule != "build-options-invalid":
        return failure
    key, message = "onnx-file", f"the model cannot be built with this config.\n{failure.message}"
    remedy = "Make the config suit the model, or check it with the TensorRT of your DeepStream."
    if failure.message.startswith(f"{names(options.precision_options)} would do nothing"):
        key = next(k for k in (MODE, LAYERS, "enable-dla") if k in config.properties.values)
        lack = failure.message.partition(":")[0]
        message = f"nvinfer builds with {names(options.precision_options)}.\n{lack}."
        remedy = (
            "Check it with the TensorRT of your DeepStream, which is 8 or 10. "
            "If `target.tensorrt` is set, it has to name that release too."
        )
    elif "--calib" in failure.remedy or "Calibrate" in failure.remedy:
        key, remedy = (
            CALIBRATION,
            f"Calibrate this model with this TensorRT, and name the cache in {CALIBRATION}.",
        )
    elif failure.message.startswith("No layer is called"):
        key, remedy = LAYERS, f"Correct {LAYERS}. nvinfer skips a name that no layer has."
    return replace(config.finding(failure.rule, key, message, remedy), log=failure.log)


def _explain_lack(build: NvinferBuild, lack: Finding) -> Finding:
    """Return what the target lacks, at the key that asks for it."""
    key = next((key for word, key in _ASKED_BY.items() if word in lack.message), MODE)
    key = key if key in build.config.properties.values else "onnx-file"
    message = re.sub(
        r"^The build (?:uses|asks for) (?:\w+Flag\.)?", "nvinfer builds with ", lack.message
    )
    remedy = f"Set `target` to what your DeepStream runs on, or change {key}.\n{lack.remedy}"
    return build.config.finding(lack.rule, key, message, remedy)


def _only_batch(change: Finding, old: Snapshot, new: Snapshot) -> bool:
    was, now = (each.inputs.get(change.tensor or "") for each in (old, new))
    if not (was and now and change.rule.startswith(_SHAPES)):
        return False
    a, b = was.range(0), now.range(0)
    same = (was.shape[1:], a.min[1:], a.max[1:]) == (now.shape[1:], b.min[1:], b.max[1:])
    images = (next(iter(each.inputs.values())).range(0) for each in (old, new))
    return same and [a.max[:1], b.max[:1]] == [image.max[:1] for image in images]


def _explain(build: NvinferBuild, old: Snapshot, new: Snapshot, change: Finding) -> Finding:
    name, remedy = change.tensor or "", change.remedy
    restored: list[tuple[str, object]] = []
    if change.field == "builder_config" and change.change:
        restored = list(_old_settings(build, old.builder_config or {}, new.builder_config or {}))
        remedy = "nvinfer has no key for that. To keep it, build the engine yourself."
    elif change.rule.startswith(_SHAPES) and name in old.inputs and name in new.inputs:
        restored = list(_old_sizes(build, old.inputs[name], new.inputs[name]))
    elif change.rule in ("dtype-changed", "format-changed") and name in old.outputs:
        restored = list(_old_formats(build, old, change))
    if _FLAG.search(remedy):
        remedy = f"Export {quote(name)} as it was. nvinfer varies only the batch, up to batch-size."
    if not restored or change.level == "info":
        return replace(change, remedy=remedy)
    given, key = build.config.properties, restored[0][0]
    facts = ", and ".join(_stated(given.values, each) for each, _ in restored)
    if key == CALIBRATION and given.values.get(key):
        facts, remedy = f"{facts}, which is not there", "Put the file back."
    else:
        settings = " and ".join(given.setting(each, value) for each, value in restored)
        remedy = f"Write {settings} in {given.source.label}."
    cause = build.config.finding(change.rule, key, f"{facts}.", None)
    message = f"{change.message}\n{cause.message}"
    return replace(change, message=message, remedy=remedy, file=cause.file, line=cause.line)


def _stated(values: Mapping[str, str | None], key: str) -> str:
    value = (values.get(key) or "not set").strip()
    return f"{key} is {value if value.isprintable() else quote(value)}"


def _old_formats(
    build: NvinferBuild, old: Snapshot, change: Finding
) -> Iterator[tuple[str, object]]:
    """Yield the list that would give the old outputs. With no list, a type is the model's own."""
    types, formats = (_words(each) for each in (building.TYPES, building.TENSOR_FORMATS))
    listed = {entry.rsplit(":", 2)[0] for entry in build.config.properties.texts(FORMATS)}
    if change.rule == "format-changed" or change.tensor in listed:
        tensors = [t for t in old.outputs.values() if t.name in (*listed, change.tensor)]
        if all(t.dtype in types and t.format_in(0) in formats for t in tensors):
            yield FORMATS, [f"{t.name}:{types[t.dtype]}:{formats[t.format_in(0)]}" for t in tensors]


def _words(meanings: Mapping[str, str]) -> dict[str, str]:
    return {meaning: word for word, meaning in meanings.items()}


def _old_sizes(
    build: NvinferBuild, was: TensorContract, now: TensorContract
) -> Iterator[tuple[str, object]]:
    """Yield the keys that would give the old sizes, along axes that the model leaves open."""
    declared = build.graph and build.graph.inputs.get(now.name)
    before, after = was.range(0), now.range(0)
    if not declared or not len(declared) == len(before.max) == len(after.max):
        return
    if declared[0] == DYNAMIC and before.max[0] != after.max[0]:
        yield "batch-size", before.max[0]
    elif (
        declared[0] == DYNAMIC
        and before.min[0] < after.min[0]
        and build.options.dla_core is not None
    ):
        yield "enable-dla", 0
    moved = [axis for axis in range(1, len(declared)) if before.opt[axis] != after.opt[axis]]
    if moved and all(declared[axis] == DYNAMIC for axis in moved):
        yield "infer-dims", planar(before.opt, build.config.order)


def _old_settings(
    build: NvinferBuild, old: BuilderSettings, new: BuilderSettings
) -> Iterator[tuple[str, object]]:
    """Yield the keys that would give the old builder's settings."""

    def differs(name: str) -> bool:
        return old.get(name) != new.get(name)

    was, now = _mode(old), _mode(new)
    if differs("network"):
        yield "strongly-typed", int("network" in old)
    if differs("default_device_type"):
        yield "enable-dla", int("default_device_type" in old)
    elif differs("dla_core"):
        yield "use-dla-core", old.get("dla_core", 0)
    if was != now and was != building.network_mode(build.config):
        yield MODE, was
    elif was != now and "int8_scales" in old and "int8_scales" not in new:
        yield CALIBRATION, "PATH"
    if differs("layer_precisions"):
        pins, types = old.get("layer_precisions"), _words(building.TYPES)
        parts = (pin.rpartition(":") for pin in (pins if isinstance(pins, tuple) else ()))
        device = "dla" if "dla_core" in old else "gpu"
        yield LAYERS, [f"{name}:{types.get(dtype, 'fp32')}:{device}" for name, _, dtype in parts]


def _mode(settings: BuilderSettings) -> int:
    flags = settings.get("flags")
    int8, fp16 = (isinstance(flags, tuple) and flag in flags for flag in ("+INT8", "+FP16"))
    if int8:
        return building.BEST if fp16 else building.INT8
    return building.FP16 if fp16 else building.FP32
