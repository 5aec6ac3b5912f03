"""A plan that ships inside another file, and what that wrapper says about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from pytest_trt.facts.base import Record
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Shape, Snapshot


class Claims(Record, frozen=True):
    """What a wrapper's loader relies on. None is a thing that it does not say."""

    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    spare_inputs: bool = False  # Whether it may list inputs that the plan lacks.
    dtypes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Those that it can bind.
    shapes: dict[str, Shape] = field(default_factory=dict)
    compute_capability: str | None = None
    hardware_compatible: bool = False
    platform: str | None = None
    tensorrt: str | None = None

    def in_order(self, contract: Snapshot) -> Snapshot:
        """Return the contract as the wrapper's callers see it, who bind in its order."""
        listed = (*(self.inputs or ()), *(self.outputs or ()))
        places = {name: index for index, name in enumerate(listed)}
        if not listed or any(tensor.name not in places for tensor in contract.tensors):
            return contract
        return replace(
            contract, tensors=tuple(sorted(contract.tensors, key=lambda t: places[t.name]))
        )

    def allows_gpu(self, compute_capability: str) -> bool:
        if self.hardware_compatible and float(compute_capability) >= 8:
            return True
        return self.compute_capability == compute_capability or (
            self.compute_capability is None and not self.hardware_compatible
        )


NO_CLAIMS = Claims()


@dataclass(frozen=True)
class Wrapped:
    """One plan of a wrapper, such as "a Torch-TensorRT archive".

    `extract` takes a free path, and returns that of the plan. It raises `Blocked` if there is none.
    """

    wrapper: str
    extract: Callable[[Path], Path]
    claims: Claims = NO_CLAIMS
    part: int = 0  # Its number,
    parts: int = 1  # among so many plans of one model.
    beside: Path | None = None  # The plan's own file, which is then no model of its own.
    name: str | None = None  # The model's, where the file's own would say nothing.
    faults: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()
    runtime: str | None = None  # The product whose plugins and inputs the plan needs.
    loads_alone: bool = True
