"""Run one model of a pipeline on what the models before it gave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.snapshot import Point, Shapes, Snapshot
from pytest_trt.files.arrays import Arrays
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_of

MAX_PROBES = 64


def linked_shapes(session: ModelSession, linked: Arrays) -> Shapes:
    return {
        t.name: sizes_of(t, linked[t.name]) for t in session.bindings().inputs if t.name in linked
    }


def feed_with(executor: ModelExecutor, linked: Arrays, point: Point) -> Feed | None:
    """Return these inputs, and made ones to suit them. None if TensorRT takes no such request.

    A model that nothing feeds runs at the `point` of its first profile.
    """
    session = executor.session
    contract, given = session.bindings().contract, linked_shapes(session, linked)
    for profile in contract.profiles_accepting(given):
        if not linked:
            return _feed(session, profile, contract.request_at(profile, point), linked)
        requests = list(itertools.islice(requests_around(contract, profile, given), MAX_PROBES))
        for shapes in requests:
            if len(requests) == 1 or executor.takes(profile, shapes):
                return _feed(session, profile, shapes, linked)
    return None


def _feed(session: ModelSession, profile: int, shapes: Shapes, linked: Arrays) -> Feed:
    made = feed_of(session, profile, shapes)
    facts = (InputFacts(f.name, f.sizes, "link") if f.name in linked else f for f in made.facts)
    return Feed("", profile, made.arrays | linked, tuple(facts))


def requests_around(contract: Snapshot, profile: int, given: Shapes) -> Iterator[Shapes]:
    """Yield whole requests around the given shapes, the likeliest first.

    An engine does not say which axes are one, such as the batch, or a cache and its mask. So each
    other axis is as far above its minimum as one of the given axes is, or stays there.
    """
    least, most = (contract.request_at(profile, point) for point in ("min", "max"))
    spans = {
        name: [
            (index, high - low)
            for index, (low, high) in enumerate(zip(sizes, most[name], strict=True))
        ]
        for name, sizes in least.items()
    }
    moved = {kind: given[n][kind[0]] - least[n][kind[0]] for n in given for kind in spans[n]}
    free = list(
        dict.fromkeys(k for name in spans if name not in given for k in spans[name] if k[1])
    )

    def choices(index: int, span: int) -> list[int]:
        alike = sorted((k for k in moved if k[1] == span), key=lambda kind: kind[0] != index)
        offsets = (*map(moved.__getitem__, alike), 0, *moved.values())
        return [offset for offset in dict.fromkeys(offsets) if offset <= span]

    for choice in itertools.product(*itertools.starmap(choices, free)):
        offsets = dict(zip(free, choice, strict=True))
        yield {
            name: given.get(name)
            or tuple(
                size + offsets.get(kind, 0) for size, kind in zip(sizes, spans[name], strict=True)
            )
            for name, sizes in least.items()
        }
