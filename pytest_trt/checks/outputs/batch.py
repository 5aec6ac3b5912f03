"""`batch`: each row of a batch of distinct samples equals that sample alone."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from pytest_trt.checks.outputs.comparison import Comparison, Measuring, standard
from pytest_trt.checks.outputs.expected import envelopes_around
from pytest_trt.checks.outputs.input_gaps import all_ones
from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.base import UNKNOWN, InputError
from pytest_trt.facts.events import Events, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.snapshot import DYNAMIC, Snapshot
from pytest_trt.facts.text import count, names, nearest, quote
from pytest_trt.files.arrays import Arrays, Envelopes, Expected, digest
from pytest_trt.rules.failures.run import doubt
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import uncompared
from pytest_trt.runtime.dtypes import Array
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run
from pytest_trt.session.evidence import with_evidence
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_of

MAX_ROWS = 64


def check(session: ModelSession) -> Events:
    """Check every profile's opt and max batch."""

    def run(executor: ModelExecutor) -> Events:
        sizes = []
        for size, feed, batched in _batches(session):
            sizes.append(size)
            yield from _compare(executor, feed, batched)
        if sizes:
            yield from map(NotVerified, uncompared(session.settings.outputs))
            yield Note(f"batches of {', '.join(map(str, sizes))} equal their rows alone")
        else:
            yield Skipped("no profile takes a batch of two or more", needless=True)

    dry_run(session, _make_batches)
    return on_all_kernels(session, run)


def _batches(session: ModelSession) -> Iterator[tuple[int, Feed, list[str]]]:
    """Yield each batch's size and inputs, and the names of those that have the batch axis."""
    given, contract = session.settings.batch_consistency, session.bindings().contract
    for profile in range(contract.profile_count):
        batched = _batched(contract, profile, given if isinstance(given, tuple) else ())
        allowed = contract.inputs[batched[0]].range(profile) if batched else None
        for size in sorted({allowed.opt[0], allowed.max[0]} - {0, 1}) if allowed else ():
            yield size, _distinct(session, profile, batched, size), batched


def _make_batches(session: ModelSession) -> None:
    first_axes = {tensor.shape[0] for tensor in session.bindings().outputs if tensor.shape}
    for size, _, _ in _batches(session):
        if first_axes.isdisjoint((size, DYNAMIC, UNKNOWN)):
            raise _no_rows()


def _no_rows() -> Blocked:
    message = "No output has the batch as its first axis, so no row can be compared."
    remedy = "Take `batch-consistency` out of the model's settings."
    return Blocked(RULES["unsupported"].finding(message, remedy=remedy))


def _batched(contract: Snapshot, profile: int, named: Collection[str]) -> list[str]:
    """Return the inputs whose first axis has the range of the first dynamic one, or the first."""
    usable = {n: t for n, t in contract.inputs.items() if t.shape and not t.shape_tensor}
    for name in set(named) - usable.keys():
        raise InputError(
            f"{quote(name)} is not an input with a batch axis. {nearest(name, usable)}"
        )
    ranges = {n: t.range(profile) for n, t in usable.items() if n in named or not named}
    first = {name: (r.min[0], r.opt[0], r.max[0]) for name, r in ranges.items()}
    lead = max(first.values(), key=lambda sizes: sizes[0] != sizes[2], default=None)
    if named and len(set(first.values())) > 1:
        raise InputError(f"The first axes of {names(named)} have different ranges.")
    return [name for name, sizes in first.items() if sizes == lead]


def _distinct(session: ModelSession, profile: int, batched: Sequence[str], size: int) -> Feed:
    """Return a batch whose rows differ as much as the inputs allow."""
    request = session.bindings().contract.request_at(profile, "opt")
    request |= {name: (size, *request[name][1:]) for name in batched}
    samples = list(session.model.samples)[:size] or [""]
    feed = feed_of(session, profile, request, sample=samples[0])
    arrays = feed.arrays | {name: feed.arrays[name].copy() for name in batched}
    for start, sample in list(enumerate(samples))[1:]:
        other = feed_of(session, profile, request, sample=sample).arrays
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
    if {*batched} <= {*all_ones(session, feed)}:
        # 0 is the next most harmless index. Each row spells its number, from the end.
        first = arrays[batched[0]].reshape(size, -1)
        first[...] = 1 - ((np.arange(size)[:, None] >> (np.arange(first.shape[1])[::-1] % 8)) & 1)
    seen: set[str] = set()
    for row in range(size):
        if digest({name: arrays[name][row] for name in batched}) in seen:
            for name in (name for name in batched if arrays[name].ndim > 1):
                arrays[name][row] = _varied(arrays[name][row], row, size)
        seen.add(digest({name: arrays[name][row] for name in batched}))
    if len(seen) < 2:
        raise InputError(
            f"Every row of {names(batched)} is the same, so rows that get mixed up would not show."
            " Give it a range in `inputs`, or `samples` that differ."
        )
    return dataclasses.replace(feed, arrays=arrays)


def _varied(values: Array, row: int, size: int) -> Array:
    """Return a row that another already has, moved along. A pooling layer would not see that."""
    moved = np.roll(values, row, axis=-1)
    if "float" not in values.dtype.name or not (values.astype(np.float64) % 1).any():
        return moved  # Whole numbers may be ids or a mask.
    strength, least = 1 - row / size / 2, float(values.min())
    return np.asarray(moved.astype(np.float64) * strength + least * (1 - strength))


def _alone(session: ModelSession, feed: Feed, batched: Sequence[str], row: int) -> tuple[Feed, int]:
    """Return one row by itself or, where no profile takes that, repeated to the least batch."""
    contract = session.bindings().contract
    single = feed.shapes | {name: (1, *feed.shapes[name][1:]) for name in batched}
    profiles = contract.profiles_accepting(single)
    profile = profiles[0] if profiles and feed.profile not in profiles else feed.profile
    size = 1 if profiles else contract.inputs[batched[0]].range(profile).min[0]
    arrays = feed.arrays | {name: feed.arrays[name][[row] * size] for name in batched}
    facts = (replace(f, sizes=arrays[f.name].shape) if f.name in batched else f for f in feed.facts)
    return Feed("", profile, arrays, tuple(facts)), size


def _compare(executor: ModelExecutor, feed: Feed, batched: Sequence[str]) -> Events:
    session, size = executor.session, len(feed.arrays[batched[0]])
    whole = yield from feed.attempt(executor)
    rows = np.unique(np.linspace(0, size - 1, MAX_ROWS).round().astype(int)).tolist()
    singles: list[Arrays] = []
    for row in rows:
        alone, least = _alone(session, feed, batched, row)
        singles.append((yield from alone.attempt(executor)))
    whole = {name: array for name, array in whole.items() if all(name in one for one in singles)}
    for name in [n for n, a in whole.items() if not a.size and any(o[n].size for o in singles)]:
        message = f"{quote(name)} is empty in a batch of {size}, and not for its rows alone."
        yield RULES["batch-inconsistent"].finding(f"{message}\nIn {feed}.", tensor=name)
        del whole[name]
    kept = [
        name
        for name, array in whole.items()
        if array.shape[:1] == (size,) and all(one[name].shape[:1] == (least,) for one in singles)
    ]
    if not kept:
        if len(whole) == len(session.bindings().outputs):
            raise _no_rows()
        return
    if rest := [name for name in whole if name not in kept]:
        yield NotVerified(f"the rows of {names(rest)}, whose first axis is not the batch")
    batch = {name: whole[name] for name in kept}
    yield from _compare_rows(session, feed, batch, dict(zip(rows, singles, strict=True)))


def _compare_rows(
    session: ModelSession, feed: Feed, whole: Arrays, singles: dict[int, Arrays]
) -> Events:
    # The batch as it should be: with each compared row as it came out alone.
    expected = {name: array.copy() for name, array in whole.items()}
    for row, one in singles.items():
        for name in (name for name in whole if one[name].shape[1:] == whole[name].shape[1:]):
            expected[name][row] = one[name][0]
    measure = functools.cache(
        functools.partial(envelopes_around, session, feed, Expected(expected))
    )
    comparisons = {
        row: Comparison(
            "batch-inconsistent",
            "that sample alone",
            feed,
            _row(one, whole, 0),
            standard(session),
            functools.partial(_row_envelopes, measure, row),
        )
        for row, one in singles.items()
    }
    faults: dict[str | None, dict[int, Finding]] = {}
    for row, comparison in comparisons.items():
        compared = comparison.of(_row(whole, whole, row), f"Row {row} of ")
        yield from compared.gaps
        for finding in compared.findings:
            faults.setdefault(finding.tensor, {})[row] = finding
    found = [_of_all_rows(by_row, len(singles)) for by_row in faults.values()]
    arrays = {"inputs": feed.arrays, "expected": expected, "actual": whole}
    yield from with_evidence(session, found, feed.profile, **arrays)
    first, judged = comparisons[0], any(standard(session).of(name).compare for name in whole)
    others = (first.of(other.expected) for other in comparisons.values())
    if judged and not found and not any(each.findings for each in others):
        message = "All rows have the same outputs, so rows that get mixed up would not show."
        if any(standard(session).of(name).has_tolerance for name in whole):
            message += "\nThe tolerance in `outputs` may be too wide to tell them apart."
        yield RULES["inputs-unverified"].finding(f"{message}\nIn {feed}.{doubt(feed.facts)}")


def _of_all_rows(by_row: dict[int, Finding], total: int) -> Finding:
    # A row that is plainly wrong says more than one that may only be rounded.
    worst = min(by_row.values(), key=lambda finding: finding.rule == "precision-unknown")
    tally = f"{len(by_row)} of {count(total, 'row')} differ: {names(map(str, by_row))}."
    return replace(worst, message=worst.message.replace("\n", f"\n{tally}\n", 1))


def _row(outputs: Arrays, names: Iterable[str], row: int) -> Arrays:
    return {name: outputs[name][row, ...] for name in names}


def _row_envelopes(
    measure: Measuring, row: int, precision: Precision, quick: bool
) -> Envelopes | None:
    whole = measure(precision, quick)
    return whole and dataclasses.replace(whole, widths=_row(whole.widths, whole.widths, row))
