"""Work out which tensor of a new contract is which of the old one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable

from pytest_trt.facts.snapshot import Snapshot, TensorContract

_Key = Callable[[int, TensorContract], Hashable]

# From the surest sign to the weakest. A position counts among the inputs, or the outputs.
_KEYS: tuple[_Key, ...] = (
    lambda position, tensor: tensor.name,
    lambda position, tensor: (position, tensor.dtype, tensor.shape),
    lambda position, tensor: (tensor.dtype, tensor.shape),
)


def pair_tensors(old: Snapshot, new: Snapshot) -> dict[str, TensorContract]:
    """Return, by old name, the new tensor. A rename is only assumed where it is the one reading."""
    pairs: dict[str, TensorContract] = {}
    for before, after in ((old.inputs, new.inputs), (old.outputs, new.outputs)):
        taken: set[str] = set()
        for key in _KEYS:
            sides: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
            for position, tensor in enumerate(before.values()):
                if tensor.name not in pairs:
                    sides[key(position, tensor)][0].append(tensor.name)
            for position, tensor in enumerate(after.values()):
                if tensor.name not in taken:
                    sides[key(position, tensor)][1].append(tensor.name)
            for was, now in sides.values():
                if len(was) == len(now) == 1:
                    pairs[was[0]] = after[now[0]]
                    taken.add(now[0])
    return pairs
