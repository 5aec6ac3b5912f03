"""Repeatability: the same input gives the same output, whatever has run in between."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_trt.facts.text import count
from pytest_trt.files.arrays import digest
from pytest_trt.rules.closeness import Standard, uncompared
from pytest_trt.trials.feeds import Feed
from pytest_trt.trials.rig import Outcome, Rig


def check_repeatability(rig: Rig, first: Feed | None = None, *, close: bool = False) -> Outcome:
    """Repeat `first`, or each profile's opt. Outputs have to be equal unless `close`."""
    profiles = range(rig.bindings.profile_count)
    standard = rig.standard() if close else Standard(None, rig.outputs)
    repeats = 0
    for feed in [first] if first else (rig.feeder.point(profile, "opt") for profile in profiles):
        expected = rig.run(feed)
        for after, between in _disturbances(rig, feed):
            if between is not None:
                rig.run(between)
            again, against = rig.run(feed), f"its first run, when repeated {after},"
            repeats += 1
            if found := rig.judge(
                "not-repeatable", again, expected, standard, against=against, feed=feed
            ):
                return Outcome(found)
    how = "within tolerance" if close else "equal"
    return Outcome(gaps=uncompared(rig.outputs), note=f"{count(repeats, 'repeat')}, all {how}")


def _disturbances(rig: Rig, feed: Feed) -> Iterator[tuple[str, Feed | None]]:
    yield "at once", None
    # An engine of one fixed shape can keep state too.
    # The same values in other places are as valid, unless they are someone's indices or lengths.
    shifted = {
        given.name: np.roll(array, 1, axis=-1)
        for given in feed.facts
        if (array := feed.arrays[given.name]).ndim
        and ("float" in array.dtype.name or given.origin in ("generated", "range"))
    }
    if digest(feed.arrays | shifted) != digest(feed.arrays):
        yield "after other values", Feed("", feed.profile, feed.arrays | shifted, feed.facts)
    contract = rig.bindings.contract
    for point in ("max", "min"):
        if contract.request_at(feed.profile, point) != feed.shapes:
            yield f"after its profile's {point} shape", rig.feeder.point(feed.profile, point)
    if contract.profile_count > 1:
        other = (feed.profile + 1) % contract.profile_count
        yield f"after profile {other}", rig.feeder.point(other, "opt")
