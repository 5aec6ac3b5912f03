"""Every node of a model, with the types and shapes that one request gives its tensors."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field

import onnx

from pytest_trt.catalog.operators import releases_with
from pytest_trt.facts.base import TrtError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.graph.bindings.inputs import inputs_of, profiles_of
from pytest_trt.graph.bindings.model import BareModel, Tensor, all_nodes, branches
from pytest_trt.graph.bindings.plugins import looks_like_a_plugin
from pytest_trt.graph.bindings.sizes import TRIAL_COUNTS, Refused, Tracer
from pytest_trt.graph.features import limits


@dataclass
class TracedNode:
    """`owner` is the node of the main graph that this one is, or is inside."""

    proto: onnx.NodeProto
    owner: onnx.NodeProto
    outputs: list[Tensor]
    is_plugin: bool
    features: list[str] = field(default_factory=list)


def nodes_of(model: BareModel, options: BuildOptions) -> list[TracedNode]:
    lister = _Lister(model)
    lister.trace(_request(model, options), TRIAL_COUNTS[0])
    return lister.nodes


def _request(model: BareModel, options: BuildOptions) -> dict[str, Tensor]:
    """Return the first profile's `opt`. If the profiles are wrong, the build says so."""
    with contextlib.suppress(TrtError):
        inputs = inputs_of(model)
        ranges = profiles_of(model, inputs, options)[0]
        return {tensor.name: tensor.holding(ranges[tensor.name].opt) for tensor in inputs}
    return model.inputs


class _Lister(Tracer):
    """It goes on after a fault, and into both branches of an If, as the parser does."""

    def __init__(self, model: BareModel) -> None:
        super().__init__(model)
        self.nodes: list[TracedNode] = []
        self._owners: list[onnx.NodeProto] = []
        self._origins = limits.Origins(model, all_nodes(model.proto.graph))

    def node(self, node: onnx.NodeProto, scope: dict[str, Tensor]) -> list[Tensor]:
        self._owners.append(node)
        inside = [self._branch(graph, scope) for graph in self._parsed_branches(node, scope)]
        made = inside[0] if node.op_type == "If" and len(inside) == 1 else []
        if not made:
            with contextlib.suppress(Refused):
                made = self._plainly(node, scope)
        inputs = [scope[name] if name else None for name in node.input]
        is_operator = onnx.defs.has(node.op_type) or releases_with(f"the operator {node.op_type}")
        is_plugin = not is_operator and looks_like_a_plugin(node)
        use = limits.Usage(node, inputs, made, self.model.opset, self._origins)
        features = [] if is_plugin else list(dict.fromkeys(limits.of_node(use)))
        self.nodes.append(TracedNode(node, self._owners[0], made, is_plugin, features))
        self._owners.pop()
        return made

    def _plainly(self, node: onnx.NodeProto, scope: dict[str, Tensor]) -> list[Tensor]:
        """Return a node's outputs. The nodes of a branch that this follows are listed already."""
        listed = len(self.nodes)
        try:
            return super().node(node, scope)
        finally:
            del self.nodes[listed:]

    def _parsed_branches(
        self, node: onnx.NodeProto, scope: dict[str, Tensor]
    ) -> list[onnx.GraphProto]:
        is_fixed = node.op_type == "If" and node.input[0] in self._origins.stored
        if is_fixed and (condition := scope[node.input[0]].values) is not None:
            taken = "then_branch" if condition.all() else "else_branch"
            return [attribute.g for attribute in node.attribute if attribute.name == taken]
        return list(branches(node))

    def _branch(self, graph: onnx.GraphProto, scope: dict[str, Tensor]) -> list[Tensor]:
        return self.graph(graph, scope | {value.name: Tensor.of(value) for value in graph.input})
