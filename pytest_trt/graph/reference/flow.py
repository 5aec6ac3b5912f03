"""Which tensors of a graph carry a request's values, and what is decided from them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import onnx

from pytest_trt.graph.bindings.model import all_nodes, branches, reads, replace_all

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
# The least change of an input can make the output of these jump.
_DECISIONS = {
    *("ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "NonZero", "TopK"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Cast", "Ceil", "Floor", "Round", "Sign"),
}


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in all_nodes(graph):
        yield from branches(node)


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Return the type of each tensor that has a known one. The nodes have to be in order."""
    graph = model.graph
    declared = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    given = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    # Inference copies the model, so it gets the weights as inputs. It gets no shapes, since it
    # would give up at one that is out of date.
    given |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    inputs, others = (
        [
            onnx.helper.make_tensor_value_info(name, dtype, None)
            for name, dtype in each.items()
            if dtype
        ]
        for each in (given, declared)
    )
    bare = onnx.helper.make_graph(graph.node, "bare", inputs, [], value_info=others)
    inferred = onnx.shape_inference.infer_shapes(
        onnx.helper.make_model(bare, opset_imports=model.opset_import)
    )
    types: dict[str, int] = {}
    for each in all_graphs(inferred.graph):
        types |= {tensor.name: tensor.data_type for tensor in each.initializer}
        for value in (*each.output, *each.input, *each.value_info):
            types[value.name] = value.type.tensor_type.elem_type or types.get(value.name, 0)
    return types


def downstream(graph: onnx.GraphProto, sources: Collection[str]) -> set[str]:
    """Return `sources` and the tensors that depend on their values, and not just their shapes."""
    reached = set(sources)

    def follow(nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            depends = node.op_type not in ("Shape", "Size") and not reached.isdisjoint(node.input)
            for branch in branches(node):
                if not reached.isdisjoint(reads(node)):  # A loop's state may come to hold it.
                    reached.update(value.name for value in branch.input)
                follow(branch.node)
                depends |= any(value.name in reached for value in branch.output)
            if depends:
                reached.update(node.output)

    follow(graph.node)
    return reached


def computed(graph: onnx.GraphProto) -> set[str]:
    """Return the tensors that depend on the values of the inputs."""
    return downstream(graph, [value.name for value in graph.input])


def decided(graph: onnx.GraphProto, types: dict[str, int]) -> set[str]:
    """Return the tensors that can jump when a computed number changes a little."""
    numbers = {name for name in computed(graph) if types.get(name) in FLOATS}
    decisions = [
        node.output[-1]  # The values of a TopK do not jump, and its indices do.
        for node in all_nodes(graph)
        if node.op_type in _DECISIONS and not numbers.isdisjoint(node.input)
        if node.op_type != "Cast" or types.get(node.output[0]) not in FLOATS
    ]
    return downstream(graph, decisions)


def end_at(model: onnx.ModelProto, tensors: Collection[str]) -> None:
    """Make `tensors` the model's only outputs, and drop the nodes that they do not need."""
    graph, needed, kept = model.graph, set(tensors), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(reads(node))
            kept.append(node)
    replace_all(graph.node, kept[::-1])
    replace_all(graph.output, [onnx.ValueInfoProto(name=name) for name in tensors])
