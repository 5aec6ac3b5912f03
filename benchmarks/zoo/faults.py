"""Faults to plant in a model. Each changes it in place, and returns the names of the nodes at fault."""

import numpy as np
from onnx import helper, numpy_helper

from pytest_trt.graph.reference import flow


def _weights(model):
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    # The exporter stores equal weights once, and gives the others an Identity.
    shared = {node.input[0] for node in model.graph.node if node.op_type == "Identity"}
    return {name: tensor for name, tensor in tensors.items() if name not in shared}


def _pick(model, random, operators, index, rank):
    """Return a node whose input `index` is a weight that only it reads, and that weight."""
    weights, computed = _weights(model), flow.computed(model.graph)
    readers = [name for node in model.graph.node for name in node.input]
    choices = [
        (node, weights[name])
        for node in model.graph.node
        if node.op_type in operators and node.output[0] in computed
        for name in node.input[index]
        if name in weights and readers.count(name) == 1 and rank(len(weights[name].dims))
        if numpy_helper.to_array(weights[name]).any()
    ]
    return choices[random.integers(len(choices))]


def _layer(model, random):
    return _pick(model, random, ("Conv", "Gemm", "MatMul", "LSTM"), slice(1, 2), lambda r: r > 1)


def _change(tensor, change):
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(change(values).astype(values.dtype), tensor.name))


def scaled(model, random):
    """One layer's weights are 5% off."""
    node, weight = _layer(model, random)
    _change(weight, lambda values: values * 1.05)
    return [node.name]


def unbiased(model, random):
    """One layer has lost its bias."""
    node, bias = _pick(model, random, ("Conv", "Gemm", "Add"), slice(None), lambda r: r == 1)
    _change(bias, np.zeros_like)
    return [node.name]


def swapped(model, random):
    """Two channels of one layer's weights have changed places."""
    node, weight = _layer(model, random)
    axis = 0 if node.op_type == "Conv" else 1
    order = np.arange(weight.dims[axis])
    two = random.choice(order, 2, replace=False)
    order[two] = two[::-1]
    _change(weight, lambda values: values.take(order, axis))
    return [node.name]


def stale(model, random):
    """All weights are those of an earlier checkpoint: off by 2% of their spread."""
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1 and tensor.data_type == tensor.FLOAT:
            _change(tensor, lambda v: v + 0.02 * v.std() * random.standard_normal(v.shape, "f"))
    return []


def overflow(model, random):
    """One layer's output is multiplied by 1, computed from squares that FP16 cannot hold."""
    node, _ = _layer(model, random)
    x, added = node.output[0], []
    node.output[0] = given = f"{x}/given"

    def step(operator, *inputs, to=None, **attributes):
        name = f"planted/{operator}_{len(added)}"
        added.append(
            helper.make_node(operator, inputs, [to or f"{name}/output"], name, **attributes)
        )
        return added[-1].output[0]

    def size(values):
        return step("Sqrt", step("ReduceMean", step("Mul", values, values), axes=[-1]))

    factor, small = (
        step("Constant", value=numpy_helper.from_array(np.float32(n))) for n in (1000, 1)
    )
    positive = step("Add", step("Abs", given), small)
    large = step("Div", size(step("Mul", positive, factor)), factor)
    step("Mul", given, step("Div", size(positive), large), to=x)
    nodes = [new for old in model.graph.node for new in ([old, *added] if old == node else [old])]
    model.graph.CopyFrom(
        helper.make_graph(
            nodes, "g", model.graph.input, model.graph.output, model.graph.initializer
        )
    )
    return [each.name for each in added]


FAULTS = {fault.__name__: fault for fault in (scaled, unbiased, swapped, stale, overflow)}
