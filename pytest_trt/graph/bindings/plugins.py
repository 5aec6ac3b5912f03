"""Nodes that are no operators of ONNX, and that TensorRT looks up among its plugins."""

from __future__ import annotations

import re

import onnx

from pytest_trt.graph.bindings.model import Tensor

_STOCK = re.compile(r"_TRT$|Plugin|^CropAndResizeDynamic$|^ModulatedDeformConv2d$")
# ONNX Runtime's own operators. TensorRT has no plugins for them.
_NOT_OF_PLUGINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")


def looks_like_a_plugin(node: onnx.NodeProto) -> bool:
    marked = any(attribute.name.startswith("plugin_") for attribute in node.attribute)
    return marked or node.domain not in _NOT_OF_PLUGINS or bool(_STOCK.search(node.op_type))


def stock_outputs(node: onnx.NodeProto, first: Tensor) -> list[Tensor] | None:
    """Return the outputs of a plugin whose source we follow. `first` is its first input."""
    boxes = next((a.i for a in node.attribute if a.name == "max_output_boxes"), None)
    if node.op_type != "EfficientNMS_TRT" or not boxes:
        return None
    batch, whole = (first.shape or (None,))[0], onnx.TensorProto.INT32
    return [
        Tensor(whole, (batch, 1)),
        Tensor(first.dtype, (batch, boxes, 4)),
        Tensor(first.dtype, (batch, boxes)),
        Tensor(whole, (batch, boxes)),
    ]
