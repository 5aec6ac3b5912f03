"""Name a concrete request that worked and now fails, and what else could serve it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence

from pytest_trt.facts.snapshot import Range, Snapshot, TensorContract
from pytest_trt.facts.text import dims, trtexec_shape

_SEARCHES = 32


def lost_request(was: Range, now: Range, axes: Sequence[int]) -> tuple[int, ...] | None:
    """Return sizes that `was` takes and `now` refuses along one of `axes`, or None.

    The sizes are the old max or min as a whole. TensorRT built the engine for those, whereas a mix
    of the two may be inside the range and yet not suit the graph.
    """
    if any(was.max[axis] > now.max[axis] for axis in axes):
        return was.max
    if any(was.min[axis] < now.min[axis] for axis in axes):
        return was.min
    return None


def refused(tensor: TensorContract, sizes: Sequence[int]) -> str:
    what = "with the values" if tensor.shape_tensor else "of shape"
    return f"A request {what} {dims(sizes)} worked and will now be refused."


def shape_flag(flag: str, name: str, sizes: Sequence[object]) -> str:
    return shlex.quote(f"--{flag}Shapes={trtexec_shape(name, sizes)}")


class Alternatives:
    """Finds the new profiles that take a whole old request."""

    def __init__(self, old: Snapshot, new: Snapshot, pairs: Mapping[str, TensorContract]) -> None:
        self._inputs = [
            (tensor, pairs[name]) for name, tensor in old.inputs.items() if name in pairs
        ]
        self._profiles = range(new.profile_count)
        self._known: dict[tuple[int, bool], str] = {}

    def note(self, profile: int, *, at_max: bool) -> str:
        """Return a sentence on who takes old `profile`'s max or min, of all inputs at once."""
        # Each search goes through all profiles, so only the first few findings get the hint.
        if (profile, at_max) not in self._known and len(self._known) < _SEARCHES:
            request = [
                (now, was.range(profile).max if at_max else was.range(profile).min)
                for was, now in self._inputs
            ]
            takers = (
                index
                for index in self._profiles
                if all(now.range(index).contains(sizes) for now, sizes in request)
            )
            taker = next(takers, None)
            note = f" Profile {taker} takes it, but callers select profiles by index."
            self._known[profile, at_max] = "" if taker is None else note
        return self._known.get((profile, at_max), "")
