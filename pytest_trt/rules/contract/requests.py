"""Complete a request that gives only some of the inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from pytest_trt.facts.snapshot import Shapes, Snapshot

MAX_PROBES = 64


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
            name: given[name]
            if name in given
            else tuple(
                size + offsets.get(kind, 0) for size, kind in zip(sizes, spans[name], strict=True)
            )
            for name, sizes in least.items()
        }
