"""Follow requests through a graph, to learn whether they can run and what they give."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.bindings import Resolved, first_taken
from pytest_trt.facts.snapshot import Shape, Shapes
from pytest_trt.facts.text import quote
from pytest_trt.graph.bindings.inputs import Input, inputs_of
from pytest_trt.graph.bindings.model import Tensor, load
from pytest_trt.graph.bindings.outputs import Follower
from pytest_trt.graph.bindings.sizes import Refused


def follow(path: Path, major: int | None, choices: Sequence[Sequence[Shapes]]) -> list[Resolved]:
    """Return the outputs for each list of requests, at the first one that the graph takes."""
    model = load(path, major)
    inputs = inputs_of(model)
    answers = Follower(model, inputs)

    def resolve(request: Shapes) -> Resolved:
        sizes = {tensor.name: request[model.name_in_engine(tensor.name)] for tensor in inputs}
        try:
            _require_equal_axes(inputs, sizes)
            found = answers.at(sizes)
        except Refused as refusal:
            return Resolved(False, {}, (refusal.summary,))
        return Resolved(True, {name: _shape(tensor) for name, tensor in found.items()})

    return [first_taken(map(resolve, requests)) for requests in choices]


def _shape(tensor: Tensor) -> Shape:
    sizes = (None,) if tensor.shape is None else tensor.shape
    return tuple(size if isinstance(size, int) else UNKNOWN for size in sizes)


def _require_equal_axes(inputs: Sequence[Input], sizes: Shapes) -> None:
    """TensorRT holds axes of one name to one size, even where the graph could broadcast them."""
    named: dict[str, int] = {}
    for tensor in (tensor for tensor in inputs if not tensor.is_shape_tensor):
        for axis, size in enumerate(sizes[tensor.name]):
            if (name := tensor.get_dimension_name(axis)) and named.setdefault(name, size) != size:
                raise Refused(f"The axes called {quote(name)} are {named[name]} and {size}")
