"""Faults in a node that TensorRT refuses, and that ONNX's shape inference lets pass."""

from __future__ import annotations

import math

import onnx

from pytest_trt.facts.text import dims
from pytest_trt.graph.bindings.model import Tensor

_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "MatMul", "Concat", "Min", "Max", "Sum")


def fault_in(node: onnx.NodeProto, inputs: list[Tensor], output: Tensor) -> str | None:
    operator, settings = node.op_type, {attribute.name: attribute.i for attribute in node.attribute}
    first, second = (*(tensor.sizes for tensor in inputs), None, None)[:2]
    if operator in _ELEMENTWISE:
        types = {onnx.TensorProto.DataType.Name(tensor.dtype) for tensor in inputs}
        if len({"INT" in name for name in types}) > 1:  # Weak typing allows for two widths.
            return f"its inputs are of the types {' and '.join(sorted(types))}"
    zero_points = (tensor.values for tensor in inputs[2:] if tensor.values is not None)
    if operator in ("QuantizeLinear", "DequantizeLinear") and any(z.any() for z in zero_points):
        return "its zero point is not 0, and TensorRT takes only symmetric quantization"
    if first is None or second is None or output.sizes is None:
        return None
    if operator == "Reshape" and math.prod(first) != math.prod(output.sizes):
        return f"it cannot reshape {dims(first)} to {dims(output.sizes)}"
    if operator == "Conv" and first[1] != second[1] * settings.get("group", 1):
        return f"its weights {dims(second)} are not for {first[1]} channels"
    if operator == "Conv" and min(output.sizes[2:], default=1) < 1:
        return f"its kernel {dims(second[2:])} is larger than the image {dims(first[2:])}"
    if (
        operator == "Gemm"
        and len(first) == len(second) == 2
        and first[not settings.get("transA")] != second[settings.get("transB", 0)]
    ):
        return f"it cannot multiply {dims(first)} by {dims(second)}"
    return None
