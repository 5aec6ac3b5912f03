"""Sets of shapes as boxes: a range of sizes for each axis."""

from __future__ import annotations

from collections.abc import Sequence

Box = tuple[range, ...]
MAX_PIECES = 10_000


def holds(box: Box, sizes: Sequence[int]) -> bool:
    return all(size in allowed for size, allowed in zip(sizes, box, strict=True))


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def uncovered(space: Box, boxes: Sequence[Box]) -> tuple[int, ...] | None:
    """Return a point of `space` that is in no box, if there is one.

    Raises an OverflowError where the boxes cut it into too many pieces to tell.
    """
    pieces = [space]
    for _ in range(MAX_PIECES):
        if not pieces:
            return None
        piece = list(pieces.pop())
        box = next((box for box in boxes if all(map(overlap, piece, box))), None)
        if box is None:
            return tuple(sizes.start for sizes in piece)
        for axis, (whole, part) in enumerate(zip(piece, box, strict=True)):
            rest = range(whole.start, part.start), range(part.stop, whole.stop)
            pieces += ((*piece[:axis], sizes, *piece[axis + 1 :]) for sizes in rest if sizes)
            piece[axis] = overlap(whole, part)
    raise OverflowError
