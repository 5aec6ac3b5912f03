"""A data set's outputs and labels as a metric gets them: one entry a sample, on the first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.files.arrays import Arrays

Column = NDArray[Any]
Pieces = dict[str, list[Column]]  # By name, the array of each file.
# It takes outputs and labels, which it may change. It returns a finite number, or raises NoScore.
Metric = Callable[[Arrays, Arrays], float]


class NoScore(Exception):
    """The metric gave no number. The text says what it did, as in `returned nan`."""


def has_rows(array: Column, rows: int) -> bool:
    return array.shape[:1] == (rows,)


def first_misfit(groups: Iterable[Pieces], rows: Sequence[int]) -> tuple[int, str, Column] | None:
    """Return a file's index, and the name and array in it that cannot be divided among its rows."""
    misfits = (
        (index, name, array)
        for group in groups
        for name, arrays in group.items()
        for index, array in enumerate(arrays)
        if rows[index] > 1 and array.ndim and not has_rows(array, rows[index])
    )
    return next(misfits, None)


def join(groups: Sequence[Pieces], rows: Sequence[int]) -> list[Arrays]:
    """Return each group's arrays with the samples of all files. This empties the groups.

    A sample is a row or, if there is a misfit, a file. A name is treated alike in all groups.
    """
    by_file = first_misfit(groups, rows) is not None
    without_batch_axis = {
        name
        for group in groups
        for name, arrays in group.items()
        if not all(map(has_rows, arrays, rows))
    }

    def joined(name: str, arrays: list[Column]) -> Column:
        if by_file:
            return _ragged(arrays) if any(a.ndim for a in arrays) else np.stack(arrays)
        if name in without_batch_axis:
            arrays = list(map(_with_batch_axis, arrays, rows))
        if len({array.shape[1:] for array in arrays}) == 1:
            return np.concatenate(arrays)
        return _ragged([array[row, ...] for array in arrays for row in range(len(array))])

    return [{name: joined(name, group.pop(name)) for name in list(group)} for group in groups]


def _with_batch_axis(array: Column, rows: int) -> Column:
    if array.ndim == 0:  # A single value holds for all the file's rows.
        return array.repeat(rows)
    return array[None] if rows == 1 else array


def size_of(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def taken(arrays: Arrays, samples: Column | None = None) -> Arrays:
    """Return a copy of these samples, or of all."""

    def take(array: Column) -> Column:
        chosen = array.copy() if samples is None else array[samples]
        return _ragged([each.copy() for each in chosen]) if array.dtype == object else chosen

    return {name: take(array) for name, array in arrays.items()}


def _ragged(arrays: Sequence[Column]) -> Column:
    ragged = np.empty(len(arrays), object)
    for index, array in enumerate(arrays):
        ragged[index] = array
    return ragged
