"""A copy of a model without its Q/DQ nodes, which shows the graph apart from its scales."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx.reference

from pytest_trt.graph.bindings.model import replace_all
from pytest_trt.graph.reference.exact import load_sorted
from pytest_trt.graph.reference.flow import all_graphs

_BETWEEN = ("Cast", "Identity")  # Exporters put these between a Q and its DQ.


def unquantize(path: Path, into: Path) -> bool:
    """Write the copy. Return whether it has weights that were stored only in quantized form."""
    model, lossy = load_sorted(path), False
    onnx.load_external_data_for_model(model, str(path.parent))
    opsets = {each.domain: each.version for each in model.opset_import}
    for graph in list(all_graphs(model.graph))[::-1]:
        lossy |= _unquantize(graph, opsets)
    onnx.save(model, str(into), save_as_external_data=True, location=f"{into.name}.data")
    return lossy


def _unquantize(graph: onnx.GraphProto, opsets: dict[str, int]) -> bool:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    before: dict[str, str] = {}  # Each quantized tensor, and the floats that it was made from.
    nodes, lossy = [], False
    for node in graph.node:
        operator, first, result = node.op_type, "".join(node.input[:1]), "".join(node.output[:1])
        if operator == "Constant" and node.attribute[0].name == "value":
            constants[result] = node.attribute[0].t
        elif operator == "Identity" and first in constants:
            constants[result] = constants[first]
        elif operator == "QuantizeLinear":
            before[result] = first
        elif operator in _BETWEEN and first in before:
            before[result] = before[first]
        elif operator == "DequantizeLinear" and first in before:
            node = onnx.helper.make_node("Identity", [before[first]], [result])
        elif operator == "DequantizeLinear" and all(n in constants for n in node.input if n):
            given = {n: onnx.numpy_helper.to_array(constants[n]) for n in node.input if n}
            # Its first implementation is that of opset 19, which takes all earlier forms.
            evaluator = onnx.reference.ReferenceEvaluator(
                node, opsets={"": max(opsets.get("", 0), 19)}
            )
            (weights,) = evaluator.run(None, given)
            graph.initializer.append(onnx.numpy_helper.from_array(weights, result))
            lossy = True
            continue
        nodes.append(node)
    read = {each.name for each in graph.output}
    kept = []
    for node in reversed(nodes):
        if before.keys().isdisjoint(node.output) or not read.isdisjoint(node.output):
            kept.append(node)
            read.update(node.input)
    replace_all(graph.node, kept[::-1])
    return lossy
