"""List what an ONNX model asks of TensorRT's parser, so that any release can be judged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import onnx

from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.features import Features, FeatureUse
from pytest_trt.facts.text import quote
from pytest_trt.graph.bindings.model import BareModel, load, title
from pytest_trt.graph.features import limits
from pytest_trt.graph.features.nodes import nodes_of
from pytest_trt.graph.features.parser import ask_the_parser


def list_features(path: Path, options: BuildOptions, *, with_parser: bool) -> Features:
    """`with_parser` also has TensorRT-RTX's parser judge each node that it can."""
    model = load(path, None)
    nodes = nodes_of(model, options)
    refusals = ask_the_parser(path, nodes) if with_parser else ()
    used, plugins = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for node in nodes:
        for feature in node.features:
            used[feature].append(title(node.proto))
        if node.is_plugin:
            plugins[node.proto.op_type].append(title(node.proto))
    for feature, place in _beside_the_nodes(model):
        used.setdefault(feature, [place])
    return Features(_counted(used), _counted(plugins), tuple(refusals))


def _beside_the_nodes(model: BareModel) -> Iterator[tuple[str, str]]:
    outputs = {name: model.declared[name] for name in model.outputs}
    for kind, tensors in (("input", model.inputs), ("output", outputs)):
        for name, tensor in tensors.items():
            for feature in limits.of_tensor(tensor):
                yield feature, f"The {kind} {quote(name)}"
    for value in model.proto.graph.input:
        if not value.type.HasField("tensor_type"):
            yield "sequences and optional values", f"The input {quote(value.name)}"
    for name in model.functions:
        if not onnx.defs.has(name):
            yield "local functions", f"The function {quote(name)}"


def _counted(places: Mapping[str, Sequence[str]]) -> dict[str, FeatureUse]:
    return {name: FeatureUse(each[0], len(each)) for name, each in places.items()}
