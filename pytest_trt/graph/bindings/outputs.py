"""The shapes of an engine's outputs: at each point of each profile, and as it declares them."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx

from pytest_trt.facts.base import UNKNOWN, RunError, Unknown
from pytest_trt.facts.build import BadPoint
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Point, Range, Shape, Shapes
from pytest_trt.facts.text import quote
from pytest_trt.graph.bindings.inputs import Input
from pytest_trt.graph.bindings.model import BareModel, Size, Tensor
from pytest_trt.graph.bindings.plugins import stock_outputs
from pytest_trt.graph.bindings.sizes import Refused, Tracer
from pytest_trt.runtime.build_profiles import engine_shape

_Answer = dict[str, Tensor]


class Follower:
    """A graph's outputs for any request."""

    def __init__(self, model: BareModel, inputs: Sequence[Input]) -> None:
        self._inputs, self._tracer = inputs, Tracer(model)
        # Behind a plugin that we do not know, the exporter's word is all that there is.
        self._trusting = any(stock_outputs(node, Tensor()) is None for node in model.plugins)

    def at(self, sizes: Shapes) -> _Answer:
        """Return the outputs, or raise `Refused`."""
        found = self._tracer.outputs({t.name: t.holding(sizes[t.name]) for t in self._inputs})
        return {name: self._filled(name, tensor) for name, tensor in found.items()}

    def _filled(self, name: str, found: Tensor) -> Tensor:
        """Take the rank from the exporter where the graph lacks it, and sizes if we trust them."""
        declared = self._tracer.as_declared(name).shape
        if declared is None or (found.shape is not None and len(found.shape) != len(declared)):
            return found
        pairs = zip(found.shape or [None] * len(declared), declared, strict=True)
        sizes = (stated if size is None and self._trusting else size for size, stated in pairs)
        return replace(found, shape=tuple(sizes))


class Outputs:
    def __init__(
        self, model: BareModel, inputs: Sequence[Input], profiles: Sequence[Mapping[str, Range]]
    ) -> None:
        self._profiles, self._ask = profiles, Follower(model, inputs).at
        self._by_request: dict[object, _Answer] = {}
        self.bad_points: list[BadPoint] = []
        self._at_points = [self._at(i, point) for i in range(len(profiles)) for point in POINTS]
        self._answers = list(self._by_request.values())
        if not self._answers:
            raise RunError(self.bad_points[0].log[0])
        shapes = {tensor.name: engine_shape(tensor, profiles) for tensor in inputs}
        self._static = not any(t.is_shape_tensor or DYNAMIC in shapes[t.name] for t in inputs)
        self._proven = _for_any_request(model, shapes)

    def dtype(self, name: str) -> int:
        return self._answers[0][name].dtype

    def shapes(self, name: str) -> tuple[Shape, tuple[Range, ...]]:
        """Return an output's declared shape, and its range in each profile."""
        seen = [shape for each in self._answers if (shape := each[name].shape) is not None]
        if len(seen) < len(self._answers) or len(set(map(len, seen))) > 1:
            message = f"The graph does not tell how many axes {quote(name)} has."
            remedy = "Declare its shape in the ONNX model, or run on a GPU machine."
            raise RunError(message, rule="tensorrt-missing", remedy=remedy)
        exact = self._static and not self._answers[0][name].after_data
        proven = dict(enumerate(seen[0] if exact else self._proven[name].shape or ()))
        axes = [set(sizes) for sizes in zip(*seen, strict=True)]
        shape = tuple(_declared(sizes, proven.get(axis)) for axis, sizes in enumerate(axes))

        def sizes_in(answer: _Answer | None) -> tuple[int, ...]:
            found = zip(answer[name].shape or () if answer else shape, axes, strict=True)
            return tuple(s if isinstance(s, int) and None not in a else DYNAMIC for s, a in found)

        points = list(map(sizes_in, self._at_points))
        return shape, tuple(Range(*points[i : i + 3]) for i in range(0, len(points), 3))

    def _at(self, profile: int, point: Point) -> _Answer | None:
        sizes = {name: allowed.at(point) for name, allowed in self._profiles[profile].items()}
        if (key := tuple(sizes.values())) not in self._by_request:
            try:
                self._by_request[key] = self._ask(sizes)
            except Refused as refusal:
                self.bad_points.append(BadPoint(profile, point, sizes, (refusal.summary,)))
                return None
        return self._by_request[key]


def _declared(sizes: set[Size], proven: Size) -> int | Unknown:
    """Return how an engine declares an axis that has these sizes at the profiles' points."""
    if None in sizes:
        return UNKNOWN
    if len(sizes) > 1 or DYNAMIC in sizes:
        return DYNAMIC
    # One size at every point: the builder may or may not prove that it holds in between.
    return proven if isinstance(proven, int) and proven in sizes else UNKNOWN


def _for_any_request(model: BareModel, shapes: Mapping[str, tuple[int, ...]]) -> _Answer:
    """Return the outputs, with a number for each size that ONNX's own inference proves."""
    proto = copy.deepcopy(model.proto)
    for value in (value for value in proto.graph.input if value.name in shapes):
        sizes = tuple(None if size == DYNAMIC else size for size in shapes[value.name])
        value.CopyFrom(Tensor(model.inputs[value.name].dtype, sizes).describe(value.name))
    given: _Answer = {}
    for node in (node for node in proto.graph.node if not onnx.defs.has(node.op_type)):
        declared = (model.declared.get(name, Tensor()) for name in node.output)
        outputs = stock_outputs(node, Tensor(onnx.TensorProto.FLOAT)) or declared
        given |= zip(node.output, outputs, strict=False)
    proto.graph.input.extend(tensor.describe(name) for name, tensor in given.items())
    kept = [node for node in proto.graph.node if onnx.defs.has(node.op_type)]
    del proto.graph.node[:]
    proto.graph.node.extend(kept)
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    return {value.name: Tensor.of(value) for value in (*graph.output, *graph.input)}
