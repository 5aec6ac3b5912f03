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
from pytest_trt.graph.bindings.model import (
    Tensor,
    all_nodes,
    read,
    reads,
    replace_all,
    sort_nodes,
    title,
)
from pytest_trt.graph.features.nodes import TracedNode
from pytest_trt.rules.failures.stand_in import MIXES_TYPES, is_its_own
from pytest_trt.runtime.parsing import complaints

MAX_ROUNDS = 10


def ask_the_parser(path: Path, nodes: Sequence[TracedNode]) -> list[Refusal]:
    """Return what it refuses, but for what it alone lacks. A node may gain a feature by this."""
    cut = [node for node in nodes if node.is_plugin or not all(map(_is_in_rtx, node.features))]
    if not cut and not complaints(path):
        return []
    by_name, refusals = {_name(node.proto): node for node in nodes}, list[Refusal]()
    for _ in range(MAX_ROUNDS):
        found = complaints(path, _without(path, cut, nodes))
        blamed = [(by_name[each.node], each.reason) for each in found if each.node in by_name]
        for node, reason in blamed:
            refusals += _judge(node, reason, after_a_cut=bool(cut))
        if not blamed:
            break
        cut += (node for node, _ in blamed)
    return refusals


def _is_in_rtx(feature: str) -> bool:
    """Its parser is as good as the last one of the tables."""
    return operators.has(RELEASES[-1], feature) or operators.ignores(RELEASES[-1], feature)


def _name(node: onnx.NodeProto) -> str:
    """Return what the parser is told to call a node. Its own name may be empty or repeated."""
    return " ".join(node.output)


def _judge(node: TracedNode, reason: str, *, after_a_cut: bool) -> Iterator[Refusal]:
    # What was cut out may have given a constant, or a tensor that shapes can be computed from.
    by_the_cut = after_a_cut and re.search(r"shape tensor|constant|initializer", reason)
    if MIXES_TYPES.search(reason) and not ("Int" in reason and re.search("Float|Half", reason)):
        node.features.append(operators.MIXED["Int" in reason])
    elif not (is_its_own(reason) or by_the_cut):
        yield Refusal(title(node.proto), reason, tuple(node.features))


def _without(path: Path, cut: Sequence[TracedNode], nodes: Sequence[TracedNode]) -> bytes:
    """Return the model without some nodes, and without those that their loss leaves no input."""
    model = read(path)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    graph, gone = model.graph, {tuple(node.owner.output) for node in cut}
    sort_nodes(graph)
    for node in all_nodes(graph):
        node.name = _name(node)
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
    made = {name for node in kept for name in node.output}
    replace_all(graph.output, [value for value in graph.output if value.name in made])
    return bytes(model.SerializeToString())


def _as_input(tensor: Tensor) -> Tensor | None:
    kind = onnx.TensorProto.DataType.Name(tensor.dtype)
    if tensor.shape is None or not _is_in_rtx(f"the type {kind}"):
        return None
    return Tensor(tensor.dtype, (None,) * len(tensor.shape)) if tensor.after_data else tensor
