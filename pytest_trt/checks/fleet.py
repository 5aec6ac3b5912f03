"""The part of the `build` check that holds a model's targets to one precision."""

from __future__ import annotations

from pytest_trt.catalog import has_weak_typing
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.build_settings import asked_in, built_into
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.targets import of_the_same_file


def judge_precision(session: ModelSession) -> Events:
    """Compare a target with the oldest, since the ref has nothing to hold an added one to."""
    first = of_the_same_file(session)[0]
    if first is session:
        return
    try:
        first.run_command()
        was = _precision(first)
    except Blocked:  # Its own check reports that.
        return
    now, other, own = _precision(session), first.model.target.label, session.model.target.label
    if was is None or now is None:
        if was != now:
            yield NotVerified(f"whether the precision is the same as for the target {other}")
    elif was != now:
        yield RULES["target-precision-differs"].finding(
            f"The build for the target {own} is {now}, and that for {other} is {was}.",
            change=f"{other}: {was} -> {own}: {now}",
        )


def _precision(session: ModelSession) -> str | None:
    """Flags decide a weakly typed build, and the model's own types a strongly typed one."""
    model, settings = session.model, session.model.builder_settings
    if settings is None:
        return None
    graph = session.graph() if model.is_from_onnx else None
    types = built_into(graph)
    is_strong = "network" in settings or not has_weak_typing(model.target.major)
    if is_strong and graph is None:
        return None
    # A flag that a release refuses has a finding of its own.
    if not is_strong or model.build.precision_options:
        types = {*asked_in(settings), *(types & {"INT8"})}
    half = next((each for each in ("FP16", "BF16") if each in types), "FP32")
    return f"quantized with {half}" if "INT8" in types else half
