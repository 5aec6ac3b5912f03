"""`repeat`: the same input gives the same output, whatever has run in between."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from pytest_trt.checks.outputs.comparison import Comparison, compared_with_evidence, standard
from pytest_trt.checks.outputs.expected import envelopes_around
from pytest_trt.checks.outputs.input_gaps import all_ones, no_second_set
from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.text import count
from pytest_trt.files.arrays import Expected
from pytest_trt.rules.tolerance.closeness import Standard, uncompared
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_at, other_feed


def check(session: ModelSession, only: Feed | None = None) -> Events:
    """Repeat each profile's opt, or `only` one feed."""
    close, outputs = session.settings.repeatability == "close", session.settings.outputs

    def run(executor: ModelExecutor) -> Events:
        tolerance, repeats = standard(session) if close else Standard(None, outputs), 0
        profiles = range(session.bindings().profile_count)
        for feed in [only] if only else (feed_at(session, profile, "opt") for profile in profiles):
            first = yield from feed.attempt(executor)
            other = other_feed(session, feed)
            if other is None and all_ones(session, feed):
                yield no_second_set(session, feed)
            for after, between in _disturbances(session, feed, other):
                if between is not None:
                    yield from between.attempt(executor)
                again = yield from feed.attempt(executor)
                again = {name: array for name, array in again.items() if name in first}
                against = f"its first run, when repeated {after},"
                measure = partial(envelopes_around, session, feed, Expected(first))
                comparison = Comparison("not-repeatable", against, feed, first, tolerance, measure)
                yield from compared_with_evidence(session, comparison, again)
                repeats += 1
        yield from map(NotVerified, uncompared(outputs))
        yield Note(f"{count(repeats, 'repeat')}, all {'within tolerance' if close else 'equal'}")

    return on_all_kernels(session, run)


def _disturbances(
    session: ModelSession, feed: Feed, other: Feed | None
) -> Iterator[tuple[str, Feed | None]]:
    yield "at once", None
    # An engine of one fixed shape can keep state too.
    if other:
        yield "after other values", other
    contract = session.bindings().contract
    for point in ("max", "min"):
        if contract.request_at(feed.profile, point) != feed.shapes:
            yield f"after its profile's {point} shape", feed_at(session, feed.profile, point)
    if contract.profile_count > 1:
        profile = (feed.profile + 1) % contract.profile_count
        yield f"after profile {profile}", feed_at(session, profile, "opt")
