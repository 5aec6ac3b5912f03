"""Batch consistency: each row of a batch of distinct samples equals that sample alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.base import InputError
from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, names, nearest, quote
from pytest_trt.files.arrays import digest
from pytest_trt.rules.closeness import mismatches, uncompared
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.inputs import ALL_ONES
from pytest_trt.trials.feeds import Arrays, Feed
from pytest_trt.trials.rig import Outcome, Rig

MAX_ROWS = 64

__tracebackhide__ = True


def check_batches(rig: Rig, named: Collection[str] = ()) -> Outcome:
    """Check every profile's opt and max batch. `named` are the inputs that hold the batch."""
    contract, outcome = rig.bindings.contract, Outcome(gaps=uncompared(rig.outputs))
    sizes = []
    for profile in range(contract.profile_count):
        batched = _batched(contract, profile, named)
        allowed = contract.inputs[batched[0]].range(profile) if batched else None
        for size in sorted({allowed.opt[0], allowed.max[0]} - {0, 1}) if allowed else ():
            sizes.append(size)
            outcome.findings = _check(rig, _distinct(rig, profile, batched, size), batched, outcome)
            if outcome.findings:
                return outcome
    if not sizes:
        return Outcome(note="no profile takes a batch of two or more", needless=True)
    outcome.note = f"batches of {', '.join(map(str, sizes))} equal their rows alone"
    outcome.gaps = list(dict.fromkeys(outcome.gaps))
    return outcome


def _batched(contract: Snapshot, profile: int, named: Collection[str]) -> list[str]:
    """Return the inputs whose first axis has the range of the first dynamic one, or the first."""
    usable = {n: t for n, t in contract.inputs.items() if t.shape and not t.shape_tensor}
    for name in set(named) - usable.keys():
        raise InputError(f"{quote(name)} is no input with a batch axis. {nearest(name, usable)}")
    ranges = {n: t.range(profile) for n, t in usable.items() if n in named or not named}
    first = {name: (r.min[0], r.opt[0], r.max[0]) for name, r in ranges.items()}
    lead = max(first.values(), key=lambda sizes: sizes[0] != sizes[2], default=None)
    if named and len(set(first.values())) > 1:
        raise InputError(f"The first axes of {names(named)} have different ranges.")
    return [name for name, sizes in first.items() if sizes == lead]


def _distinct(rig: Rig, profile: int, batched: Sequence[str], size: int) -> Feed:
    """Return a batch whose rows differ as much as the inputs allow."""
    request = rig.bindings.contract.request_at(profile, "opt")
    request |= {name: (size, *request[name][1:]) for name in batched}
    samples = list(rig.feeder.samples)[:size] or [""]
    feed = rig.feeder.at(profile, request, sample=samples[0])
    arrays = feed.arrays | {name: feed.arrays[name].copy() for name in batched}
    for start, sample in list(enumerate(samples))[1:]:
        other = rig.feeder.at(profile, request, sample=sample).arrays
        for name in batched:
            rows = arrays[name][start :: len(samples)]
            rows[...] = other[name][: len(rows)]
    # To a network, one noise looks much like another. Each row gets a strength of its own.
    for given in feed.facts:
        array = arrays[given.name]
        made_up = given.name in batched and given.origin in ("generated", "range")
        if made_up and "float" in array.dtype.name and array.size:
            strength = np.linspace(0.1, 1, size).reshape(-1, *[1] * (array.ndim - 1))
            least = float(array.min())
            array[...] = array.astype(np.float64) * strength + least * (1 - strength)
    if all(_is_all_ones(rig, given) for given in feed.facts if given.name in batched):
        # 0 is the next most harmless index. Each row spells its number, from the end.
        first = arrays[batched[0]].reshape(size, -1)
        first[...] = 1 - ((np.arange(size)[:, None] >> (np.arange(first.shape[1])[::-1] % 8)) & 1)
    seen: set[str] = set()
    for row in range(size):
        if digest({name: arrays[name][row] for name in batched}) in seen:
            for name in (name for name in batched if arrays[name].ndim > 1):
                arrays[name][row] = np.roll(arrays[name][row], row, axis=-1)
        seen.add(digest({name: arrays[name][row] for name in batched}))
    if len(seen) < 2:
        raise InputError(
            f"Every row of {names(batched)} is the same, so rows that get mixed up would not show."
            " Give it a range in `inputs`, or `samples` that differ."
        )
    return dataclasses.replace(feed, arrays=arrays)


def _is_all_ones(rig: Rig, given: InputFacts) -> bool:
    return given.origin == "generated" and rig.bindings.tensor(given.name).dtype in ALL_ONES


def _alone(rig: Rig, feed: Feed, batched: Sequence[str], row: int) -> tuple[Feed, int]:
    """Return one row by itself or, where no profile takes that, repeated to the least batch."""
    contract = rig.bindings.contract
    single = feed.shapes | {name: (1, *feed.shapes[name][1:]) for name in batched}
    profiles = contract.profiles_accepting(single)
    profile = profiles[0] if profiles and feed.profile not in profiles else feed.profile
    size = 1 if profiles else contract.inputs[batched[0]].range(profile).min[0]
    arrays = feed.arrays | {name: feed.arrays[name][[row] * size] for name in batched}
    facts = (replace(f, sizes=arrays[f.name].shape) if f.name in batched else f for f in feed.facts)
    return Feed("", profile, arrays, tuple(facts)), size


def _check(rig: Rig, feed: Feed, batched: Sequence[str], outcome: Outcome) -> list[Finding]:
    size, whole = len(feed.arrays[batched[0]]), rig.run(feed)
    rows = np.unique(np.linspace(0, size - 1, MAX_ROWS).round().astype(int)).tolist()
    singles: list[Arrays] = []
    for row in rows:
        alone, least = _alone(rig, feed, batched, row)
        singles.append(rig.run(alone))
    kept = [
        name
        for name, array in whole.items()
        if array.shape[:1] == (size,) and all(one[name].shape[:1] == (least,) for one in singles)
    ]
    for name in (n for n, a in whole.items() if not a.size and any(o[n].size for o in singles)):
        message = f"{quote(name)} is empty in a batch of {size}, and not for its rows alone."
        empty = RULES["batch-inconsistent"].finding(f"{message}\nIn {feed}.", tensor=name)
        return [rig.blamed(empty)]
    if not kept:
        message = "No output has the batch as its first axis, so no row can be compared."
        remedy = "Take `batch-consistency` out of the model's settings."
        raise Blocked(RULES["unsupported"].finding(message, remedy=remedy))
    if rest := [name for name in whole if name not in kept]:
        outcome.gaps.append(f"the rows of {names(rest)}, whose first axis is not the batch")
    standard = rig.standard()
    firsts = [{name: one[name][0, ...] for name in kept} for one in singles]
    if not any(any(mismatches(one, firsts[0], standard)) for one in firsts[1:]):
        outcome.gaps.append("whether rows get mixed up: these inputs give all the same outputs")
    verdicts = {
        row: rig.judge(
            "batch-inconsistent",
            {name: whole[name][row, ...] for name in kept},
            expected,
            standard,
            subject=lambda name, row=row: f"Row {row} of {quote(name)}",  # type: ignore[misc]
            against="that sample alone",
            feed=feed,
        )
        for row, expected in zip(rows, firsts, strict=True)
    }
    wrong = [row for row, findings in verdicts.items() if findings]
    if not wrong:
        return []
    # A row that is plainly wrong says more than one that may only be rounded.
    worst = min(wrong, key=lambda row: verdicts[row][0].rule == "precision-unknown")
    tally = f"{len(wrong)} of {count(len(rows), 'row')} differ: {names(map(str, wrong))}."
    return [replace(f, message=f.message.replace("\n", f"\n{tally}\n", 1)) for f in verdicts[worst]]
