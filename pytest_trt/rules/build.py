"""Judge a build, its configuration and its tactics."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_trt.facts.build import Built
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import BuilderSettings
from pytest_trt.facts.tactics import Tactic, TacticRecord
from pytest_trt.facts.text import count, named_dims, names, quote
from pytest_trt.rules.load import judge_known
from pytest_trt.rules.table import RULES

_FAILURES = {"options": "build-options-invalid", "unsupported": "unsupported"}
_SHOWN = 10


def judge_failed_build(failure: Failure) -> Finding:
    return judge_known(failure, _FAILURES.get(failure.kind, "build-failed"))


def judge_built(built: Built) -> list[Finding]:
    findings = []
    if built.not_applied:
        message = (
            f"{built.config.line} cannot apply {names(built.not_applied)}.\n"
            "The engine only stands in for TensorRT 10's bindings, and is never run or saved."
        )
        findings.append(RULES["precision-not-applied"].finding(message))
    if built.timing_cache_ignored:
        findings.append(RULES["timing-cache-ignored"].finding(built.timing_cache_ignored))
    for bad in built.bad_points:
        message = (
            f"The graph cannot take profile {bad.profile} at {bad.point}: {named_dims(bad.shapes)}."
        )
        findings.append(RULES["not-ready"].finding(message, log=bad.log, profile=bad.profile))
    return findings


def judge_weights(built: Built, declared: Mapping[str, OutputSettings]) -> list[Finding]:
    """Return one finding for all weights with NaN, unless their outputs hold NaN by design."""
    by_design = {name for name, settings in declared.items() if settings.non_finite}
    faulty = [weights for weights in built.nan_weights if not by_design.issuperset(weights.outputs)]
    if not faulty:
        return []
    first, others = faulty[0], [weights.name for weights in faulty[1:]]
    spoiled = (name for name in first.outputs if name not in by_design)
    message = (
        f"{quote(first.name)} holds {first.nan:,} NaN in {count(first.size, 'element')}, "
        f"and the model computes {names(spoiled)} from it."
    )
    if others:
        message += f"\nThere is NaN in {names(others)} too."
    return [RULES["weights-not-finite"].finding(message, tensor=None if others else first.name)]


def refuse_stand_in(built: Built) -> Finding:
    return RULES["build-options-invalid"].finding(
        f"{built.config.line} cannot apply {names(built.not_applied)}, so running this engine "
        "would not test the one that you ship.",
        remedy="Check it with TensorRT 10, or select only the contract with -k contract.",
    )


def compare_settings(old: BuilderSettings, new: BuilderSettings) -> list[Finding]:
    def show(settings: BuilderSettings, name: str) -> str:
        value = settings.get(name, "the default")
        return " ".join(value) if isinstance(value, tuple) else str(value)

    changed = [
        (quote(name), show(old, name), show(new, name))
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    message = "\n".join(f"{name}: was {was}, is {now}" for name, was, now in changed)
    change = "; ".join(f"{name}: {was} -> {now}" for name, was, now in changed)
    rule = RULES["builder-config-changed"]
    return [rule.finding(message, field="builder_config", change=change)] if changed else []


def _differ(was: Tactic, now: Tactic) -> bool:
    pairs = (
        (getattr(was, name), getattr(now, name))
        for name in ("id", "kernel", "implementation", "formats")
    )
    return any(one != other for one, other in pairs if {one, other}.isdisjoint((None, ())))


def compare_tactics(old: TacticRecord, new: TacticRecord) -> list[Finding]:
    """Return one finding for all the layers whose tactic differs, or that only one record has.

    >>> assert compare_tactics(read_tactics("tactics.json"), built.tactics) == []
    """
    if not all(any(t.is_known for t in record.layers.values()) for record in (old, new)):
        remedy = "Build with --profilingVerbosity=detailed."
        return [RULES["unsupported"].finding("One of the records names no tactic.", remedy=remedy)]
    rows = []
    for name in old.layers | new.layers:
        was, now = old.layers.get(name), new.layers.get(name)
        if was is None or now is None:
            rows.append(f"{quote(name)} is {'new' if was is None else 'gone'}")
        elif _differ(was, now):
            change = f"was {was}, is {now}" if str(was) != str(now) else "has other formats"
            rows.append(f"{quote(name)}: {change}")
    if not rows:
        return []
    more = [f"and {len(rows) - _SHOWN:,} more"] if len(rows) > _SHOWN else []
    head = f"The builder chose differently for {count(len(rows), 'layer')}."
    return [RULES["tactic-changed"].finding("\n".join([head, *rows[:_SHOWN], *more]))]
