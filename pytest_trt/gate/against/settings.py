"""Judge whether a model's settings ask for less than they did."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from pytest_trt.facts.costs import Limit, parse_share
from pytest_trt.facts.expectations import Budget, Dataset, OutputSettings, Serving, Sweep
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.precision import PRECISIONS
from pytest_trt.facts.text import dims, named_dims, quote
from pytest_trt.settings.project import ModelSettings
from pytest_trt.settings.targets import Target, predecessors


class Weakening(NamedTuple):
    keys: tuple[str, ...]  # The way to the setting, within the model's table.
    was: object
    now: object

    def __str__(self) -> str:
        return f"{'.'.join(map(quote, self.keys))}: {_text(self.was)} -> {_text(self.now)}"


# Each key's values, from the weakest to the strictest.
_ORDERS: dict[str, tuple[object, ...]] = {
    "tactics": (None, "compare", "replay"),
    "repeatability": (False, "close", True),
    "guard_bytes": (False, True),
}


def weakenings(old: ModelSettings, new: ModelSettings) -> Iterator[Weakening]:
    followed = () if new.command else ("script", "command")  # The team's own build.
    for key in ("triton", "deepstream", "samples", "batch_consistency", *followed, "source"):
        if getattr(old, key) and not getattr(new, key):
            yield _of(old, new, key)
    if new.batch_consistency and _has_fewer_inputs(old.batch_consistency, new.batch_consistency):
        yield _of(old, new, "batch_consistency")
    # With no GPU, only an ONNX model's own bindings can be judged.
    if old.onnx and new.engine and not (old.engine and new.onnx) and not new.command:
        yield _of(old, new, "onnx")
    if old.command and new.command and old.onnx and not new.onnx:  # It may not be recorded.
        yield _of(old, new, "onnx")
    for key, order in _ORDERS.items():
        if order.index(getattr(new, key)) < order.index(getattr(old, key)):
            yield _of(old, new, key)
    if new.kernels not in (None, old.kernels):  # With none, both kinds are checked.
        yield _of(old, new, "kernels")
    for request in old.accepts:
        if not any(request.items() <= other.items() for other in new.accepts):
            yield Weakening(("accepts",), named_dims(request), None)
    yield from _callers(old.callers, new.callers)
    yield from _targets(old.targets, new.targets)
    yield from _inputs(old, new)
    yield from _reference(old, new)
    yield from _dataset(old.dataset, new.dataset)
    yield from _sweep(_full_sweep(old), _full_sweep(new))
    yield from _outputs(old, new)
    yield from _budget(old.budget, new.budget)
    yield from _serving(old.serving, new.serving)


def pipeline_weakenings(old: Pipeline, new: Pipeline | None) -> Iterator[Weakening]:
    kept = new.parsed() if new else []
    removed = (quote(str(link)) for link in old.parsed() if link not in kept)
    yield from (Weakening(("links",), link, None) for link in removed)
    if new and (new.steps or 0) < (old.steps or 0):
        yield _of(old, new, "steps")


def _of(old: object, new: object, key: str, *within: str) -> Weakening:
    return Weakening((*within, key.replace("_", "-")), getattr(old, key), getattr(new, key))


def _text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return dims(value) if isinstance(value, tuple) else str(value)


def _has_fewer_inputs(old: bool | tuple[str, ...], new: bool | tuple[str, ...]) -> bool:
    """`true` takes every input that has the batch axis, so any list may be fewer."""
    return isinstance(new, tuple) and (old is True or not set(old or ()) <= set(new))


def _compares(settings: ModelSettings) -> bool:
    """Return whether some check uses the outputs' tolerances."""
    close = settings.repeatability == "close"
    answers = settings.reference or settings.source
    return bool(answers or settings.batch_consistency or close or settings.serving.modes())


def _inputs(old: ModelSettings, new: ModelSettings) -> Iterator[Weakening]:
    for name in old.inputs | new.inputs:
        was, now = old.inputs.get(name), new.inputs.get(name)
        if was:
            weaker = not now or now.min > was.min or now.max < was.max
        else:  # Many wrong engines give the right answer to one constant.
            weaker = now is not None and now.min == now.max and _compares(old)
        if weaker:
            yield Weakening(("inputs", name), *(r and f"{r.min}..{r.max}" for r in (was, now)))


def _callers(old: Sequence[str], new: Sequence[str]) -> Iterator[Weakening]:
    for pattern in old:
        if not any(_covers(other, pattern) for other in new):
            yield Weakening(("callers",), pattern, None)


def _covers(wide: str, narrow: str) -> bool:
    """Return whether one pattern matches every file that another could. A folder has all below."""
    wide, narrow = os.path.normpath(wide), os.path.normpath(narrow)
    parts = {"**/": "(.*/)?", "**": ".*", "*": r"(?!\*\*/)[^/]*"}
    form = "".join(parts.get(p, re.escape(p)) for p in re.split(r"(\*\*/|\*\*|\*)", wide))
    return wide in (".", narrow) or bool(re.fullmatch(f"{form}(/.*)?", narrow))


def _digits(version: str) -> list[str]:
    return version.removesuffix(".x").split(".")


def _targets(old: Sequence[Target], new: Sequence[Target]) -> Iterator[Weakening]:
    pairs = predecessors(old, new)
    for now, was in pairs.items():
        yield from _target(was, now)
    if len(pairs) < len(old):
        had, has = (" and ".join(target.label for target in each) for each in (old, new))
        yield Weakening(("target",), had, has or None)


def _target(old: Target, new: Target) -> Iterator[Weakening]:
    for key in ("tensorrt", "compute_capability"):
        was, now = getattr(old, key), getattr(new, key)
        # Another version is an upgrade. Only a shorter one matches more.
        if was and (not now or _digits(now) == _digits(was)[: len(_digits(now))] != _digits(was)):
            yield _of(old, new, key, "target")
    if old.platform and not new.platform:
        yield _of(old, new, "platform", "target")


def _reference(old: ModelSettings, new: ModelSettings) -> Iterator[Weakening]:
    was, now = old.full_reference, new.full_reference
    if was and not now:
        yield Weakening(("reference",), was.path, None)
    elif was and now and not set(was.points) <= set(now.points):
        yield Weakening(("reference", "points"), was.points, now.points)


def _dataset(was: Dataset | None, now: Dataset | None) -> Iterator[Weakening]:
    if was and not now:
        yield Weakening(("dataset",), was.samples, None)
    elif was and now:
        # Other samples or another metric may be easier, and nothing here can tell.
        keys = [key for key in ("samples", "metric") if getattr(was, key) != getattr(now, key)]
        keys += ["max_drop"] if now.max_drop > was.max_drop else []
        yield from (_of(was, now, key, "dataset") for key in keys)


def _full_sweep(settings: ModelSettings) -> Sweep | None:
    if isinstance(settings.sweep, bool):
        return Sweep() if settings.sweep else None
    return Sweep(settings.sweep) if isinstance(settings.sweep, int) else settings.sweep


def _sweep(was: Sweep | None, now: Sweep | None) -> Iterator[Weakening]:
    if was and (not now or now.shapes < was.shapes):
        yield Weakening(("sweep",), was.shapes, now.shapes if now else False)
    elif was and now:
        for name, steps in now.multiple_of.items():
            before = was.multiple_of.get(name, (1,) * len(steps))
            if any(a % b for a, b in zip(before, steps, strict=False)):
                yield Weakening(("sweep", "multiple-of", name), before, steps)


def _outputs(old: ModelSettings, new: ModelSettings) -> Iterator[Weakening]:
    # A tolerance that comes with the first check to use it loosens nothing.
    compared = _compares(old)
    if compared and new.precision != old.precision:
        # With none declared, the engine's own counts, which could be any.
        was_at = PRECISIONS.index(old.precision or "FP32")
        if new.precision is None or PRECISIONS.index(new.precision) > was_at:
            yield _of(old, new, "precision")
    for name in old.outputs | new.outputs:
        was, now = (each.outputs.get(name, OutputSettings()) for each in (old, new))
        looser = [k for k in ("non_finite", "partly_written") if getattr(now, k) > getattr(was, k)]
        looser += (
            ["compare"] if now.compare < was.compare and (compared or old.repeatability) else []
        )
        looser += _looser_tolerances(was, now) if compared else []
        # A set excuses its order and its threshold, and so does one that is left to be recognized.
        as_set = now.detections not in (was.detections, False)
        looser += ["detections"] if compared and as_set else []
        yield from (_of(was, now, key, "outputs", name) for key in looser)


def _looser_tolerances(was: OutputSettings, now: OutputSettings) -> list[str]:
    keys = ("absolute", "relative", "cosine", "top_k")
    changed = [key for key in keys if getattr(was, key) != getattr(now, key)]
    outliers = ["outliers"] if now.outliers > was.outliers else []
    # The default follows the size of the values, so no fixed tolerance is surely tighter or looser.
    if any(all(getattr(each, key) is None for key in keys) for each in (was, now)):
        return changed + outliers

    def slack(settings: OutputSettings, key: str) -> float:
        value: float | None = getattr(settings, key)
        if key in ("cosine", "top_k"):
            return -(value or 0)
        return math.inf if settings.absolute is settings.relative is None else value or 0

    return [key for key in changed if slack(now, key) > slack(was, key)] + outliers


def _serving(old: Serving, new: Serving) -> Iterator[Weakening]:
    weaker = [key.replace("-", "_") for key in old.modes() if key not in new.modes()]
    # Triton's count can be any, so a change to or from it may be a change to fewer.
    by_triton = (old.contexts is True) != (new.contexts is True)
    if old.contexts and new.contexts and (by_triton or new.contexts < old.contexts):
        weaker.append("contexts")
    if old.weight_streaming and new.weight_streaming:
        was, now = parse_share(old.weight_streaming), parse_share(new.weight_streaming)
        weaker += ["weight_streaming"] if _allows_more([was], [now]) else []
    yield from (_of(old, new, key, "serving") for key in weaker)


def _budget(old: Budget, new: Budget) -> Iterator[Weakening]:
    for member in msgspec.structs.fields(Budget):
        key = member.encode_name
        if key != "precisions" and _allows_more(old.limits(key), new.limits(key)):
            yield _of(old, new, member.name, "budget")
    now = new.precision_limits()
    if any(_allows_more(was, now.get(name, ())) for name, was in old.precision_limits().items()):
        written = (
            ", ".join(f"{k} {_text(v)}" for k, v in b.precisions.items()) for b in (old, new)
        )
        yield Weakening(("budget", "precisions"), *(text or None for text in written))


def _allows_more(old: Sequence[Limit], new: Sequence[Limit]) -> bool:
    return not all(
        any(now.relative == was.relative and now.amount <= was.amount for now in new) for was in old
    )
