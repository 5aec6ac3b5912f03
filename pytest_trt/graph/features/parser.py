"""Have TensorRT-RTX's parser judge a model, although it stops at the first node that it refuses.

Such a node is cut out, its outputs become inputs, and the parser is asked again.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from pytest_trt.catalog import RELEASES, operators
from pytest_trt.facts.features import Refusal
from pytest_trt.graph.bindings.model import Tensor, read, reads, replace_all, sort_nodes, title
from pytest_trt.graph.features.nodes import Node
from pytest_trt.rules.failures.stand_in import ITS_OWN_LACK, MIXES_TYPES
from pytest_trt.runtime.parsing import Complaint, complaints

MAX_ROUNDS = 10
_MIXED = (operators.MIXED_FLOATS, operators.MIXED_INTEGERS)


def ask_the_parser(path: Path, nodes: Sequence[Node]) -> list[Refusal]:
    """Return what it refuses, but for what it alone lacks. A node may gain a feature by this."""
    cut = [node for node in nodes if node.is_plugin or not all(map(_is_in_rtx, node.features))]
    refusals: list[Refusal] = []
    for _ in range(MAX_ROUNDS):
        found = complaints(path, _without(path, cut, nodes) if cut else None)
        blamed = [(node, each) for each in found if (node := _blamed(each, nodes, cut))]
        for node, complaint in blamed:
            refusals += _judge(node, complaint.reason, after_a_cut=bool(cut))
        if not blamed:
            break
        cut += (node for node, _ in blamed)
    return refusals


def _is_in_rtx(feature: str) -> bool:
    """Its parser is as good as the last one of the tables."""
    return operators.has(RELEASES[-1], feature) or operators.ignores(RELEASES[-1], feature)


def _blamed(complaint: Complaint, nodes: Sequence[Node], cut: Sequence[Node]) -> Node | None:
    gone = {id(node.owner) for node in cut}
    alike = (n for n in nodes if n.proto.op_type == complaint.operator and id(n.owner) not in gone)
    return next((node for node in alike if _name(node.proto) == complaint.node), None)


def _name(node: onnx.NodeProto) -> str:
    """Return what the parser calls a node."""
    return str(node.name or f"node_of_{next(filter(None, node.output), '')}")


def _judge(node: Node, reason: str, *, after_a_cut: bool) -> Iterator[Refusal]:
    # What was cut out may have given a constant, or a tensor that shapes can be computed from.
    by_the_cut = after_a_cut and re.search(r"shape tensor|constant|initializer", reason)
    if MIXES_TYPES.search(reason) and not ("Int" in reason and re.search("Float|Half", reason)):
        node.features.append(_MIXED["Int" in reason])
    elif not (ITS_OWN_LACK.search(reason) or by_the_cut):
        yield Refusal(title(node.proto), reason, tuple(node.features))


def _without(path: Path, cut: Sequence[Node], nodes: Sequence[Node]) -> bytes:
    """Return the model without some nodes, and without those that their loss leaves no input."""
    model = read(path)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    graph, gone = model.graph, {tuple(node.owner.output) for node in cut}
    sort_nodes(graph)
    known = {n: t for node in nodes for n, t in zip(node.proto.output, node.outputs, strict=False)}
    lost, kept = set[str](), []
    for node in graph.node:
        if tuple(node.output) not in gone and lost.isdisjoint(reads(node)):
            kept.append(node)
            continue
        for name in filter(None, node.output):
            if tensor := _as_input(known.get(name, Tensor())):
                graph.input.append(tensor.describe(name))
            else:
                lost.add(name)
    replace_all(graph.node, kept)
    replace_all(graph.output, [])  # The parser judges each node, whether an output needs it or not.
    return bytes(model.SerializeToString())


def _as_input(tensor: Tensor) -> Tensor | None:
    kind = onnx.TensorProto.DataType.Name(tensor.dtype)
    if tensor.shape is None or not _is_in_rtx(f"the type {kind}"):
        return None
    return Tensor(tensor.dtype, (None,) * len(tensor.shape)) if tensor.after_data else tensor
