"""Load an ONNX model so that ONNX Runtime can run it, and computes all of it in FP32."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.inliner
import onnx.version_converter

from pytest_trt.facts.precision import Precision
from pytest_trt.graph.bindings.model import all_nodes, read, reads, replace_all, sort_nodes
from pytest_trt.graph.reference.efficient_nms import spell_out
from pytest_trt.graph.reference.flow import all_graphs

_OPSET = 11  # The first that has all the nodes that we add.
_FLOAT = onnx.TensorProto.FLOAT
_OTHER_FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)
_WHOLE = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
_PRECISIONS: dict[str, Precision] = {
    "FLOAT16": "FP16",
    "BFLOAT16": "BF16",
    "FLOAT8E4M3FN": "FP8",
    "FLOAT4E2M1": "FP4",
    "INT4": "INT4",
    "UINT4": "INT4",
}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
QUANTIZERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


def load_sorted(path: Path) -> onnx.ModelProto:
    """Return a model whose nodes are in order, and whose inputs do not include its weights."""
    model = read(path)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    replace_all(graph.input, [value for value in graph.input if value.name not in weights])
    model.ir_version = max(model.ir_version, 4)  # Before that, they had to.
    sort_nodes(graph)
    return model


def make_exact(model: onnx.ModelProto) -> None:
    opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), _OPSET)
    if opset < _OPSET:
        with contextlib.suppress(RuntimeError):  # ONNX Runtime may still run it as it is.
            model.CopyFrom(onnx.version_converter.convert_version(model, _OPSET))
    for graph in list(all_graphs(model.graph))[::-1]:
        replace_all(graph.node, [new for node in graph.node for new in spell_out(node)])
        _to_fp32(graph)


def precisions_in(model: onnx.ModelProto) -> set[Precision]:
    types = set()
    for graph in all_graphs(model.graph):
        types |= {tensor.data_type for tensor in graph.initializer}
        types |= {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        types |= {a.i if a.name == "to" else a.t.data_type for n in graph.node for a in n.attribute}
    named = [_PRECISIONS.get(onnx.TensorProto.DataType.Name(each)) for each in types]
    quantized = any(node.op_type in QUANTIZERS for node in all_nodes(model.graph))
    return {"FP32", "INT8" if quantized else "FP32", *filter(None, named)}


def _to_fp32(graph: onnx.GraphProto) -> None:
    """Make every floating-point tensor FP32. Weights get a Cast, so that none is read here."""

    def cast(name: str) -> onnx.NodeProto:
        return onnx.helper.make_node("Cast", [f"{name}/given"], [name], to=_FLOAT)

    # A number that goes through FP16 into an index is another index, and not a rounded one.
    to_whole = [n for n in graph.node if n.op_type == "Cast" and n.attribute[0].i in _WHOLE]
    casts = {node.output[0] for node in graph.node if node.op_type == "Cast"}
    readers = Counter(name for node in graph.node for name in reads(node))
    readers.update(value.name for value in graph.output)
    kept = {n.input[0] for n in to_whole if n.input[0] in casts and readers[n.input[0]] == 1}

    def nodes() -> Iterator[onnx.NodeProto]:
        for tensor in graph.initializer:
            if tensor.data_type in _OTHER_FLOATS:
                yield cast(tensor.name)
                tensor.name += "/given"
        for node in graph.node:
            yield node
            for attribute in node.attribute if kept.isdisjoint(node.output) else ():
                if attribute.name in _TYPE_ATTRIBUTES and attribute.i in _OTHER_FLOATS:
                    attribute.i = _FLOAT
                elif attribute.t.data_type in _OTHER_FLOATS:
                    yield cast(node.output[0])
                    node.output[0] += "/given"

    replace_all(graph.node, list(nodes()))
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type in _OTHER_FLOATS and value.name not in kept:
            value.type.tensor_type.elem_type = _FLOAT
