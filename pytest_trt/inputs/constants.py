"""What a graph's tensors are, apart from the request: their sizes and their constant values."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable

import numpy as np
import onnx

from pytest_trt.facts.values import Axis
from pytest_trt.graph.bindings.model import SMALL, BareModel, Size, Tensor, all_nodes
from pytest_trt.graph.reference.flow import all_graphs, downstream

# These pass on the values of their first input.
COPIES = {
    *("Cast", "CastLike", "Compress", "DequantizeLinear", "Expand", "Flatten", "Gather"),
    *("GatherElements", "GatherND", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze"),
    *("Tile", "Transpose", "Unsqueeze"),
}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda left, right: left / (right or 1),
}
_DEPTH = 12  # Of the nodes that make a constant.


class Constants:
    def __init__(self, model: BareModel) -> None:
        graph = model.proto.graph
        self.data = downstream(graph, model.inputs)  # What depends on the request's values.
        self._named: dict[Size, Axis] = {
            size: Axis(name, index)
            for name, tensor in reversed(model.inputs.items())
            for index, size in enumerate(tensor.shape or ())
            if isinstance(size, str)
        }
        self._makers = {name: node for node in all_nodes(graph) for name in node.output}
        self._stored = {t.name: t for each in all_graphs(graph) for t in each.initializer}
        self._shapes = {name: tuple(tensor.dims) for name, tensor in self._stored.items()}
        with contextlib.suppress(onnx.shape_inference.InferenceError):
            graph = onnx.shape_inference.infer_shapes(model.proto, data_prop=True).graph
        for each in all_graphs(graph):
            values = (*each.input, *each.value_info)
            self._shapes |= {value.name: Tensor.of(value).shape or () for value in values}

    def size(self, name: str, axis: int) -> int | None:
        shape = self._shapes.get(name, ())
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def axis_of_input(self, name: str, axis: int) -> Axis | None:
        """Return the input's axis that has the same dynamic size as this one."""
        shape = self._shapes.get(name, ())
        return self._named.get(shape[axis]) if -len(shape) <= axis < len(shape) else None

    def is_last(self, name: str, axis: int) -> bool:
        return axis in (-1, len(self._shapes.get(name, ())) - 1)

    def numbers(self, name: str) -> list[float]:
        """Return the elements of a small constant."""
        node = self._makers.get(name)
        stored = _value(node) if node and node.op_type == "Constant" else self._stored.get(name)
        return list(map(float, _array(stored)))

    def number(self, name: str, depth: int = _DEPTH) -> float | None:
        """Return a small constant or, if it has several elements, the one farthest from zero."""
        if name in self._stored:
            return _farthest(self._stored[name])
        if (node := self._makers.get(name)) is None or not depth:
            return None
        if node.op_type in ("Constant", "ConstantOfShape"):
            return _farthest(_value(node))
        if node.op_type in COPIES:
            return self.number(node.input[0], depth - 1)
        if calculate := _ARITHMETIC.get(node.op_type):
            left, right = (self.number(each, depth // 2) for each in node.input)
            return None if left is None or right is None else calculate(left, right)
        return None

    def counting(self, name: str, depth: int = _DEPTH) -> int | None:
        """If a tensor counts along an axis, return how far, or 0 if the request decides that."""
        if (node := self._makers.get(name)) is None or node.op_type == "Constant":
            stored = _value(node) if node else self._stored.get(name)
            whole = self._shapes.get(name, ())
            if stored is None:  # Too large to have been read.
                long = [size for size in whole if isinstance(size, int) and size > 1]
                return long[0] if len(long) == 1 and name not in self.data else None
            values = _array(stored)
            steps = np.unique(values)
            return len(steps) if len(steps) > 1 and (np.diff(steps) == 1).all() else None
        if node.op_type in ("Range", "CumSum", "NonZero"):
            return self.size(name, -1) or 0
        if node.op_type in (*COPIES, "Add", "Sub") and depth:
            return self.counting(node.input[0], depth - 1)
        return None


def _value(node: onnx.NodeProto) -> object:
    return onnx.helper.get_attribute_value(node.attribute[0]) if node.attribute else 0


def _array(stored: object) -> np.typing.NDArray[np.float64]:
    if isinstance(stored, onnx.TensorProto):
        readable = np.prod(stored.dims) <= SMALL and stored.data_type != stored.STRING
        stored = onnx.numpy_helper.to_array(stored) if readable else []
    numbers = isinstance(stored, int | float | list | np.ndarray)
    return np.asarray(stored if numbers else [], np.float64).reshape(-1)


def _farthest(stored: object) -> float | None:
    values = _array(stored)
    return float(values[abs(values).argmax()]) if values.size else None
