"""Make a model round its tensors as an engine of some precision would, in another way each run.

In FP32, `x * k - x * (k - 1)` is x without its last log2(k) bits, rounded up or down as the bits
of x and k fall. So each k is one pseudo-random way to round. As with real rounding, equal values
get equal errors, and values that the narrow type holds get none.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx

from pytest_trt.facts.precision import Precision, Rounding
from pytest_trt.files.arrays import Arrays
from pytest_trt.graph.bindings.model import all_nodes, replace_all
from pytest_trt.graph.reference.exact import QUANTIZERS
from pytest_trt.graph.reference.flow import all_graphs, computed


class _Bits(NamedTuple):
    """How many significant bits are kept."""

    factors: int | None  # Of the operands of a product, such as a convolution. None: even steps.
    sums: int  # Of its result. An FP16 product may add its many terms up in FP16.
    others: int


# FP32 products run in TF32, and TensorRT's FP32 functions are a few bits short of exact.
_BITS: dict[Precision, _Bits] = {
    "FP32": _Bits(11, 16, 16),
    "FP16": _Bits(11, 9, 11),
    "BF16": _Bits(8, 8, 8),
    "FP8": _Bits(4, 9, 11),
    "INT8": _Bits(None, 9, 11),
    "FP4": _Bits(2, 9, 11),
    "INT4": _Bits(3, 9, 11),
}
_PRODUCTS = {"Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"}
# The constants of these are weights. Those of other operators are settings, such as a threshold.
_WEIGHTED = {
    *("Add", "Div", "Mul", "PRelu", "Sub"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *_PRODUCTS,
}
# These only move or pick values, so whatever reads their outputs can do the rounding.
_MOVES = {
    *("Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherElements"),
    *("GatherND", "Identity", "If", "Loop", "MaxPool", "Pad", "Relu", "Reshape", "Scan", "Shape"),
    *("Size", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    "Where",
}
_PREFIX = "pytest-trt/"
_LARGEST = 1e30  # Beyond this, as in a mask, x * k would overflow.
# What is left of a product, on average, if both factors are cut to TF32 and not rounded.
_TRUNCATED = 0.9993
# An INT8 tensor's range has to hold all calibration data, and so is wider than one input needs.
_HEADROOM = 3
_ONE = onnx.numpy_helper.from_array(np.array([1], np.int64))


def controls(draw: int, gain: float, *, truncating: bool) -> Arrays:
    """Return the added inputs for one way of rounding, with its errors multiplied by `gain`.

    With `truncating`, the first two ways also shrink each FP32 product as truncation does.
    """
    share = 1 + (draw * 0.618034 + 0.1) % 1 / 4
    values = {"gain": gain, "levels": 127 / share}
    values["shrink"] = _TRUNCATED if truncating and draw < 2 else 1
    for bits in {bits for each in _BITS.values() for bits in each if bits}:
        k = int(2 ** (23 - bits) * 1.41 * share) | 1
        values |= {f"k{bits}": k, f"less{bits}": k - 1}
    return {_PREFIX + name: np.array(value, np.float32) for name, value in values.items()}


def add_rounding(model: onnx.ModelProto, types: dict[str, int], rounding: Rounding) -> None:
    """Rewrite an exact model. It then takes `controls` as further inputs."""
    precision = rounding.precision
    if any(node.op_type in QUANTIZERS for node in all_nodes(model.graph)):
        precision = "BF16" if precision == "BF16" else "FP16"  # It has the coarse steps itself.
    bits = _BITS[precision]
    if rounding.bfloat:
        bits = _Bits(bits.factors and min(bits.factors, 8), 8, 8)
    values = computed(model.graph)
    for index, graph in reversed(list(enumerate(all_graphs(model.graph)))):
        rounder = _Rounder(f"{_PREFIX}{index}/", bits, rounding.scales, values)
        for node in graph.node:
            rounder.add(node, types)
        replace_all(graph.node, rounder.nodes)
    scalar, graph = onnx.helper.make_tensor_value_info, model.graph
    graph.input.extend(
        scalar(name, onnx.TensorProto.FLOAT, ()) for name in controls(0, 1, truncating=False)
    )
    for name, limit in (("low", -_LARGEST), ("high", _LARGEST)):
        graph.initializer.append(onnx.numpy_helper.from_array(np.float32(limit), _PREFIX + name))


class _Rounder:
    """Collects one graph's nodes, each after the nodes that round its operands."""

    def __init__(
        self, prefix: str, bits: _Bits, scales: dict[str, float], values: set[str]
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._scales = scales
        self._prefix, self._bits, self._values = prefix, bits, values
        self._rounded: dict[tuple[str, int | None], str] = {}

    def add(self, node: onnx.NodeProto, types: dict[str, int]) -> None:
        operands = list(self._operands(node))
        for index, bits in operands:
            if types.get(name := node.input[index]) == onnx.TensorProto.FLOAT:
                if (name, bits) not in self._rounded:
                    self._rounded[name, bits] = self._round(name, bits, node)
                node.input[index] = self._rounded[name, bits]
        result = node.output[0]
        product = (
            operands and node.op_type in _PRODUCTS and types.get(result) == onnx.TensorProto.FLOAT
        )
        if product and self._bits == _BITS["FP32"]:
            node.input[0] = self._step("Mul", node.input[0], f"{_PREFIX}shrink")
        self.nodes.append(node)
        if product:
            node.output[0] = f"{self._prefix}{len(self.nodes)}/sum"
            self._round(node.output[0], self._bits.sums, node)
            self.nodes[-1].output[0] = result

    def _operands(self, node: onnx.NodeProto) -> Iterator[tuple[int, int | None]]:
        """Yield the inputs to round, each with its bits or, for INT8's even steps, with None."""
        if node.op_type in _MOVES or self._values.isdisjoint(node.input):
            return
        product, _, other = self._bits
        for index, name in enumerate(node.input):
            if node.op_type in _PRODUCTS and (index < 2 or node.op_type not in ("Conv", "Gemm")):
                yield index, product
            elif name in self._values or node.op_type in _WEIGHTED:
                yield index, other

    def _round(self, x: str, bits: int | None, reader: onnx.NodeProto) -> str:
        step = self._step
        finite = step("Clip", x, f"{_PREFIX}low", f"{_PREFIX}high")
        if bits is None and x in self._values:
            rounded = self._quantized(finite, self._scales.get(x))
        elif bits is None:
            rounded = self._quantized_weights(finite, reader)
        else:
            more, less = (step("Mul", finite, f"{_PREFIX}{k}{bits}") for k in ("k", "less"))
            rounded = step("Sub", more, less)
        return step("Add", x, step("Mul", step("Sub", rounded, finite), f"{_PREFIX}gain"))

    def _quantized(self, x: str, scale: float | None) -> str:
        """Round to INT8's even steps, of about the calibrated `scale` if that is known."""
        step = self._step
        if scale is None:
            largest = step("ReduceMax", step("Abs", x), keepdims=0)
            return self._in_steps(x, step("Mul", largest, self._number(_HEADROOM)))
        largest = self._number(127 * scale)
        return self._in_steps(step("Min", step("Max", x, step("Neg", largest)), largest), largest)

    def _quantized_weights(self, weights: str, reader: onnx.NodeProto) -> str:
        """Round to steps of their own for each output channel: a row or a column of the weights."""
        step = self._step
        transposed = any(each.name == "transB" and each.i for each in reader.attribute)
        columns = reader.op_type in ("Gemm", "MatMul") and not transposed
        table = step("Flatten", weights, axis=-1 if columns else 1)
        # ReduceMax would take its axis in another way in each opset.
        largest = step(
            "TopK", step("Abs", table), step("Constant", value=_ONE), axis=int(not columns)
        )
        self.nodes[-1].output.append(f"{largest}/index")
        return step("Reshape", self._in_steps(table, largest), step("Shape", weights))

    def _in_steps(self, x: str, largest: str) -> str:
        """Round to even steps, of which about 127 reach `largest`."""
        step = self._step
        size = step("Max", step("Div", largest, f"{_PREFIX}levels"), self._number(1 / _LARGEST))
        return step("Mul", step("Round", step("Div", x, size)), size)

    def _number(self, value: float) -> str:
        return self._step("Constant", value=onnx.numpy_helper.from_array(np.float32(value)))

    def _step(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output
