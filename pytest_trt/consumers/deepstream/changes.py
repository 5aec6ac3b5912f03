"""The changes to an nvinfer config that give other results, though the model is the same."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from pytest_trt.consumers.deepstream import keys
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.judge import planar
from pytest_trt.consumers.source import CHANGED
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot, TensorContract
from pytest_trt.facts.text import dims, quote

FED = "The model is fed other values."
BUILT = "nvinfer builds another engine from the model."
_READ = "The model's outputs become other results."

# fmt: off
# What nvinfer does to a frame, unless nvdspreprocess makes the input.
_PIXELS = (
    "net-scale-factor", "offsets", "mean-file", "model-color-format", "network-input-order",
    "maintain-aspect-ratio", "symmetric-padding", "scaling-filter", "crop-objects-to-roi-boundary",
)
_EFFECTS = {
    **dict.fromkeys((
        *_PIXELS, "input-tensor-from-meta", "process-mode", "overwrite-input-tensor",
    ), FED),
    **dict.fromkeys((
        "network-mode", "int8-calib-file", "layer-device-precision", "output-io-formats",
        "strongly-typed", "enable-dla", "force-implicit-batch-dim", "engine-create-func-name",
        "custom-network-config",
    ), BUILT),
    **dict.fromkeys((
        "network-type", *keys.PARSERS.values(), "segmentation-output-order", "output-tensor-meta",
        "output-instance-mask", "overwrite-output-tensor",
    ), _READ),
}
# fmt: on
_FILES = ("mean-file", "int8-calib-file", "custom-network-config")
_ADDITIONS = ("output-tensor-meta", "output-instance-mask")  # Turning one on takes nothing away.


def compare_configs(
    was: NvinferConfig,
    now: NvinferConfig,
    released: Snapshot,
    engine: Snapshot,
    told: Collection[str] = (),
) -> Iterator[Finding]:
    """Yield the changes, other than those of the keys `told` or that follow the engine's."""
    old, new = (next(iter(each.inputs.values()), None) for each in (released, engine))
    reshaped = bool(old and new and old.shape[1:] != new.shape[1:])
    by_content = dict(files_of_both(was, now))
    for key in _compared(was, now):
        before, after = _value(was, key), _value(now, key)
        if key in by_content or key in told or keys.same(key, before, after):
            continue
        if key in _ADDITIONS and keys.same(key, before, "0"):
            continue
        gray = key == "model-color-format" and 2 in (was.colour, now.colour)
        if not (reshaped and (gray or key == "network-input-order")):
            yield _changed(now, key, before, after, _EFFECTS[key])
    if old and new and old.shape and new.shape:
        yield from _batch(was, now, new)
        yield from _size(was, now, old, new)


def files_of_both(was: NvinferConfig, now: NvinferConfig) -> Iterator[tuple[str, str]]:
    """Yield each key for which both configs name a file, and the effect of another file."""
    for key in _compared(was, now):
        if key in _FILES and was.properties.text(key) and now.properties.text(key):
            yield key, _EFFECTS[key]


def _compared(was: NvinferConfig, now: NvinferConfig) -> list[str]:
    """Return the keys that have an effect with both configs."""
    idle = {*_idle(was), *_idle(now)}
    return [key for key in _EFFECTS if key not in idle]


def _idle(config: NvinferConfig) -> Iterator[str]:
    yield from _PIXELS if config.preprocessed else ()
    yield from (key for kind, key in keys.PARSERS.items() if kind != config.kind)
    if keys.same("maintain-aspect-ratio", _value(config, "maintain-aspect-ratio"), "0"):
        yield "symmetric-padding"
    if any(keys.same("network-mode", _value(config, "network-mode"), mode) for mode in "02"):
        yield "int8-calib-file"


def _value(config: NvinferConfig, key: str) -> str:
    if key == "network-type":
        return str(config.kind)
    if key in keys.PARSERS.values():
        return config.parser
    return (config.properties.values.get(key) or keys.DEFAULTS[key]).strip()


def _changed(now: NvinferConfig, key: str, before: str, after: str, effect: str) -> Finding:
    before, after = (_shown(value) for value in (before, after))
    finding = now.finding(CHANGED, key, f"{key} was {before}, and is {after}.\n{effect}", None)
    return replace(finding, change=f"{key}: {before} -> {after}")


def _shown(value: str) -> str:
    return value if value.isprintable() and value else quote(value) if value else "none"


def _batch(was: NvinferConfig, now: NvinferConfig, image: TensorContract) -> Iterator[Finding]:
    if now.batch < min(was.batch, image.range(0).max[0]):  # Or else the engine has lost it.
        lost = (was.batch, *image.range(0).opt[1:])
        effect = (
            f"A batch of shape {dims(lost)} ran as one, and nvinfer will now split or refuse it."
        )
        finding = _changed(now, "batch-size", str(was.batch), str(now.batch), effect)
        yield replace(finding, witness={image.name: lost})


def _size(
    was: NvinferConfig, now: NvinferConfig, old: TensorContract, new: TensorContract
) -> Iterator[Finding]:
    """With no infer-dims, frames are scaled to the opt shape, which an engine may change freely."""
    if was.preprocessed or now.preprocessed or not len(old.shape) == len(new.shape) == 4:
        return
    allowed = new.range(0)
    before = was.dims or planar(old.range(0).opt, was.order)
    after = now.dims or planar(allowed.opt, now.order)
    bounds = zip(*(planar(end, now.order) for end in (allowed.min, allowed.max)), strict=True)
    still_taken = all(low <= size <= high for size, (low, high) in zip(before, bounds, strict=True))
    if before != after and still_taken:
        effect = "Frames are scaled to another size. By default, that is the engine's opt shape."
        sizes = (";".join(map(str, each)) for each in (before, after))
        yield _changed(now, "infer-dims", next(sizes), next(sizes), effect)
