"""Judge changes to shapes and profiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Mapping

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Point, Range, Snapshot, TensorContract
from pytest_trt.facts.text import count, dims, names, quote
from pytest_trt.rules.contract.grouping import pattern_of
from pytest_trt.rules.contract.points import OldPoints
from pytest_trt.rules.contract.witness import Alternatives, lost_request, refused, shape_flag
from pytest_trt.rules.table import RULES

_Changes = dict[str, list[int]]  # The axes of one tensor, by the rule that they break.
_LISTED = 4


def judge_shapes(old: Snapshot, new: Snapshot, points: OldPoints) -> list[Finding]:
    pairs = points.pairs
    others = Alternatives(old, new, pairs)
    shared = range(min(old.profile_count, new.profile_count))
    findings: list[Finding] = []
    # An input's finding, by the kind of change in an output that it explains.
    causes: dict[object, int] = {}
    followers: dict[int, list[str]] = {}
    for was in (*old.inputs.values(), *old.outputs.values()):
        now = pairs.get(was.name)
        if now is None:
            continue
        if len(was.shape) != len(now.shape):
            findings.append(_rank_changed(was, now))
            continue
        declared = was, now
        if was.mode == "OUTPUT" and was.profiles != now.profiles:
            was, now = _as_observed(was, now)
        changes = _axis_changes(was, now)
        judged = [*changes.get("dimension-changed", ())]
        for rule, axes in changes.items():
            kinds = [_kind(rule, was, now, axis) for axis in axes]
            if was.mode == "INPUT":
                for kind in kinds:
                    causes.setdefault(kind, len(findings))
            elif all(kind in causes for kind in kinds):
                followers.setdefault(causes[kinds[0]], []).append(was.name)
                continue
            judged += axes
            findings.append(_axes_changed(rule, was, now, axes, old.profile_count))
        if was.mode == "OUTPUT":
            findings += filter(None, [points.resized(*declared, judged)])
        elif was.shape_tensor == now.shape_tensor:
            findings += _profile_changes(was, now, changes, shared, others)
    findings = _with_followers(findings, followers, old.inputs)
    return [*findings, *filter(None, [points.refused()]), *_profile_count_changes(old, new, others)]


def _with_followers(
    findings: list[Finding], followers: Mapping[int, list[str]], inputs: Container[str]
) -> list[Finding]:
    """Name the outputs that changed with an input, in the finding of each input that changed so."""
    led = {(findings[i].rule, findings[i].change): outputs for i, outputs in followers.items()}
    keys = [(each.rule, each.change) if each.tensor in inputs else None for each in findings]
    leaders, endings = Counter(keys), dict[object, tuple[str, str]]()
    for key, outputs in led.items():
        listed = names(outputs, len(outputs))
        if leaders[key] > 1 and len(outputs) > _LISTED:
            listed = f"{count(len(outputs), 'output')} {pattern_of(outputs)}"
        endings[key] = f"\nOutputs that changed with it: {names(outputs)}.", f", with {listed}"
    return [
        replace(each, message=each.message + ending[0], change=f"{each.change}{ending[1]}")
        if (ending := endings.get(key))
        else each
        for each, key in zip(findings, keys, strict=True)
    ]


def _as_observed(was: TensorContract, now: TensorContract) -> tuple[TensorContract, TensorContract]:
    """Return the pair with its observed sizes in place of the declared ones, where those differ."""
    axes = zip(was.shape, now.shape, was.observed_shape, now.observed_shape, strict=True)
    sizes = [
        (had, has) if had != has and (a == b or UNKNOWN in (a, b)) else (a, b)
        for a, b, had, has in axes
    ]
    return replace(was, shape=tuple(a for a, _ in sizes)), replace(
        now, shape=tuple(b for _, b in sizes)
    )


def _axis_changes(was: TensorContract, now: TensorContract) -> _Changes:
    changes: _Changes = {}
    for axis, (before, after) in enumerate(zip(was.shape, now.shape, strict=True)):
        if before != after and UNKNOWN not in (before, after):
            rule = (
                "frozen" if before == DYNAMIC else "made-dynamic" if after == DYNAMIC else "changed"
            )
            changes.setdefault(f"dimension-{rule}", []).append(axis)
    return changes


def _kind(rule: str, was: TensorContract, now: TensorContract, axis: int) -> object:
    """An output's axis can be any function of a dynamic input's; a fixed one must match in size."""
    return (was.shape[axis], now.shape[axis]) if rule == "dimension-changed" else rule


def _rank_changed(was: TensorContract, now: TensorContract) -> Finding:
    message = f"{quote(was.name)}: was {dims(was.shape)}, is {dims(now.shape)}"
    lost = was.range(0).opt if was.mode == "INPUT" else None
    change = f"{dims(was.observed_shape)} -> {dims(now.observed_shape)}"
    return _with_witness("rank-changed", message, was, lost, change)


def _with_witness(
    rule: str, message: str, was: TensorContract, lost: tuple[int, ...] | None, change: str
) -> Finding:
    return RULES[rule].finding(
        f"{message}\n{RULES[rule].why if lost is None else refused(was, lost)}",
        tensor=was.name,
        witness=None if lost is None else {was.name: lost},
        field="shape",
        change=change,
    )


def _axes_changed(
    rule: str, was: TensorContract, now: TensorContract, axes: list[int], profiles: int
) -> Finding:
    where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes))}"
    message = f"{quote(was.name)}, {where}: was {dims(was.shape)}, is {dims(now.shape)}"
    lost = None
    if was.mode == "INPUT" and rule != "dimension-made-dynamic":
        if was.shape_tensor or now.shape_tensor:
            lost = was.range(0).opt
        else:
            candidates = (lost_request(was.range(p), now.range(0), axes) for p in range(profiles))
            lost = next((sizes for sizes in candidates if sizes is not None), None)
    # Only these axes, since a machine with no GPU may not know the others.
    change = ", ".join(f"axis {axis}: {was.shape[axis]} -> {now.shape[axis]}" for axis in axes)
    return _with_witness(rule, message, was, lost, change)


def _profile_changes(
    was: TensorContract, now: TensorContract, changes: _Changes, shared: range, others: Alternatives
) -> Iterator[Finding]:
    if was.profiles == now.profiles or (was.shape_tensor and changes):
        return
    # A frozen or resized axis has its finding. One made dynamic may have lost its old size too.
    judged = changes.get("dimension-frozen", []) + changes.get("dimension-changed", [])
    opened = changes.get("dimension-made-dynamic", [])
    for profile in shared:
        before, after = was.range(profile), now.range(profile)
        if before == after:
            continue
        axes = [axis for axis in range(len(before.min)) if axis not in judged]
        lost = [a for a in axes if after.min[a] > before.min[a] or after.max[a] < before.max[a]]
        if lost:
            yield _narrowed(was, now, profile, lost, judged, others)
            continue
        axes = [axis for axis in axes if axis not in opened]
        if won := [
            a for a in axes if (after.min[a], after.max[a]) != (before.min[a], before.max[a])
        ]:
            message = _ranges(was, profile, before, after, won)
            yield RULES["profile-widened"].finding(
                message,
                tensor=was.name,
                field="profiles",
                profile=profile,
                change=_range_change(profile, before, after),
            )
        if any(before.opt[axis] != after.opt[axis] for axis in axes):
            flag = shape_flag("opt", now.name, before.opt)
            subject = f"{quote(was.name)}, profile {profile}"
            yield RULES["profile-opt-changed"].finding(
                f"{subject}: opt was {dims(before.opt)}, is {dims(after.opt)}",
                tensor=was.name,
                remedy=f"If that was not intended, rebuild with {flag}.",
                field="opt",
                profile=profile,
                change=f"profile {profile}: {dims(before.opt)} -> {dims(after.opt)}",
            )


def _ranges(was: TensorContract, profile: int, before: Range, after: Range, axes: list[int]) -> str:
    unit = "value" if was.shape_tensor else "axis"
    return f"{quote(was.name)}, profile {profile}, " + "; ".join(
        f"{unit} {a}: was {before.min[a]}..{before.max[a]}, is {after.min[a]}..{after.max[a]}"
        for a in axes
    )


def _range_change(profile: int, before: Range, after: Range) -> str:
    was, now = (f"{dims(each.min)}..{dims(each.max)}" for each in (before, after))
    return f"profile {profile}: {was} -> {now}"


def _narrowed(
    was: TensorContract,
    now: TensorContract,
    profile: int,
    axes: list[int],
    fixed: list[int],
    others: Alternatives,
) -> Finding:
    before, after = was.range(profile), now.range(profile)

    def flag(point: Point) -> str:
        sizes = [
            (after if axis in fixed else before).at(point)[axis] for axis in range(len(before.min))
        ]
        return shape_flag(point, now.name, sizes)

    at_max = any(after.max[axis] < before.max[axis] for axis in axes)
    at_min = any(after.min[axis] > before.min[axis] for axis in axes)
    lost = before.max if at_max else before.min
    flags = [f"--profile={profile}"] if len(now.profiles) > 1 else []
    flags += [flag("min")] if at_min else []
    flags += [flag("max")] if at_max else []
    return RULES["profile-narrowed"].finding(
        f"{_ranges(was, profile, before, after, axes)}\n"
        f"{refused(was, lost)}{others.note(profile, at_max=at_max)}",
        tensor=was.name,
        remedy=f"Rebuild with {' '.join(flags)}.",
        witness={was.name: lost},
        field="max" if at_max else "min",
        profile=profile,
        change=_range_change(profile, before, after),
    )


def _profile_count_changes(old: Snapshot, new: Snapshot, others: Alternatives) -> Iterator[Finding]:
    counts = f"the engine had {count(old.profile_count, 'profile')}, and has {new.profile_count}"
    change = f"{count(old.profile_count, 'profile')} -> {new.profile_count}"
    first, last = sorted((old.profile_count, new.profile_count))
    which = f"profile {first} is" if last == first + 1 else f"profiles {first} to {last - 1} are"
    if new.profile_count > old.profile_count:
        message = f"{which} new: {counts}"
        yield RULES["profile-added"].finding(message, field="profile_count", change=change)
    elif new.profile_count < old.profile_count:
        ranged = [tensor for tensor in old.inputs.values() if tensor.has_ranges]
        lost = {tensor.name: tensor.range(first).max for tensor in ranged}
        message = f"{which} gone: {counts}"
        if ranged:
            message += f"\n{quote(ranged[0].name)}: {refused(ranged[0], lost[ranged[0].name])}"
            message += others.note(first, at_max=True)
        yield RULES["profile-removed"].finding(
            message, witness=lost or None, field="profile_count", change=change
        )
