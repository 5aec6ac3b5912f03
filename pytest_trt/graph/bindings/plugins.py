"""Nodes that are no operators of ONNX, and that TensorRT looks up among its plugins."""

from __future__ import annotations

import re

import onnx

from pytest_trt.catalog import plugins
from pytest_trt.graph.bindings.model import Tensor

# ONNX's and ONNX Runtime's own domains. TensorRT has no plugins for them.
_NOT_OF_PLUGINS = re.compile(r"|(ai\.onnx|com\.microsoft)(\..*)?")


def looks_like_a_plugin(node: onnx.NodeProto) -> bool:
    marked = any(attribute.name.startswith("plugin_") for attribute in node.attribute)
    named = re.search("_TRT$|Plugin", node.op_type) or plugins.releases_with(node.op_type)
    return marked or bool(named) or not _NOT_OF_PLUGINS.fullmatch(node.domain)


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
