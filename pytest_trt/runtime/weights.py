"""Check an ONNX model's weights: that they are all there, and that no NaN spoils an output.

A healthy model can hold NaN too: in a constant that nothing uses, or as a filler that a `Where`
picks from or removes again. So only the NaN that the model computes with counts.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.build import NanWeights
from pytest_trt.files.onnx_graph import (
    ELEMENT_BYTES,
    Constant,
    Graph,
    Node,
    read_external_data,
    read_graph,
)
from pytest_trt.rules.failures.file import judge_external_data
from pytest_trt.runtime.dtypes import Array

_BLOCK_BYTES = 1 << 20
# By TensorProto.DataType: without its sign, any greater bit pattern is a NaN.
_GREATEST = {1: 0x7F80 << 16, 10: 0x7C00, 11: 0x7FF0 << 48, 16: 0x7F80, 17: 0x7E, 19: 0x7C}

# These mix their inputs' elements, so a NaN in one ruins the result, whatever is done with it.
_MIXING = {
    *("Conv", "ConvTranspose", "DeformConv", "MatMul", "Gemm", "Einsum", "Attention"),
    *("LSTM", "GRU", "RNN", "BatchNormalization", "InstanceNormalization"),
    *("LayerNormalization", "GroupNormalization", "RMSNormalization"),
}
# These test for a NaN, or may leave it out.
_FILTERING = {
    *("Where", "IsNaN", "IsInf", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    *("If", "Loop", "Scan", "Compress", "Trilu", "ScatterND", "ScatterElements", "TensorScatter"),
}
# These may leave it out too. With indices that a request decides, any element is in use.
_PICKING = {"Slice", "Split", "Gather", "GatherND", "GatherElements"}
# These read only the shape or the type of their last input.
_IGNORING_VALUES = {"Shape", "Size", "CastLike", "EyeLike", "RandomNormalLike", "RandomUniformLike"}


def require_external_data(path: Path) -> None:
    """TensorRT does not name the cause, and takes a Git LFS pointer's text for small weights."""
    if finding := judge_external_data(path.name, read_external_data(path)):
        raise RunError(finding.message, rule=finding.rule, remedy=finding.remedy)


def nan_weights(path: Path) -> tuple[NanWeights, ...]:
    """Return the weights whose NaN spoils an output. Each is read once, a block at a time."""
    graph = read_graph(path)
    floats = (constant for constant in graph.constants if constant.data_type in _GREATEST)
    counted = [(constant.name, *_count(constant)) for constant in floats]
    holding = {name: (nan, size) for name, nan, size in counted if nan}
    spoiling = {out: _spoiling(graph, out) & holding.keys() for out in graph.outputs if holding}
    return tuple(
        NanWeights(name, nan, size, outputs)
        for name, (nan, size) in holding.items()
        if (outputs := tuple(out for out in graph.outputs if name in spoiling[out]))
    )


def _count(constant: Constant) -> tuple[int, int]:
    """Return how many elements are NaN, and how many there are."""
    nan = size = 0
    magnitude = (1 << 8 * ELEMENT_BYTES[constant.data_type] - 1) - 1
    for bits in _blocks(constant):
        nan += int(np.count_nonzero(bits & magnitude > _GREATEST[constant.data_type]))
        size += bits.size
    return nan, size


def _blocks(constant: Constant) -> Iterator[Array]:
    """Yield the elements' bit patterns."""
    width = ELEMENT_BYTES[constant.data_type]
    with constant.file.open("rb") as stream:
        for span in constant.spans:
            stream.seek(span.start)
            if constant.varints:
                yield _varints(np.frombuffer(stream.read(len(span)), np.uint8))
                continue
            for start in span[::_BLOCK_BYTES]:
                data = stream.read(min(_BLOCK_BYTES, span.stop - start))
                yield np.frombuffer(data, f"<u{width}", len(data) // width)


def _varints(data: Array) -> Array:
    """Return the low 16 bits of each number, which lie in its first three bytes."""
    starts = np.append(True, data < 0x80)[:-1]
    padded = np.append(data, np.zeros(2, np.uint8))
    low, middle, high = (padded[i : i + data.size][starts].astype(np.uint16) for i in range(3))
    return np.asarray(low & 0x7F | (low >> 7) * (middle & 0x7F | (middle >> 7) * high << 7) << 7)


def _spoiling(graph: Graph, output: str) -> set[str]:
    """Return the tensors in which a NaN would spoil `output`."""
    makers = {name: node for node in graph.nodes for name in node.outputs if name}
    constants = {constant.name for constant in graph.constants}
    # Each tensor that the output depends on, and whether a NaN in it spoils the output.
    waiting, seen = [(output, True)], {(output, True)}
    while waiting:
        name, spoils = waiting.pop()
        if (node := makers.get(name)) is None:
            continue
        spoils = node.operator in _MIXING or (spoils and not _may_drop_nan(node, constants))
        read = node.inputs[:-1] if node.operator in _IGNORING_VALUES else node.inputs
        fresh = {(source, spoils) for source in (*read, *node.branch_outputs)} - seen
        seen |= fresh
        waiting += fresh
    return {name for name, spoils in seen if spoils}


def _may_drop_nan(node: Node, constants: set[str]) -> bool:
    fixed_pick = node.operator in _PICKING and constants.issuperset(filter(None, node.inputs))
    return fixed_pick or node.operator in _FILTERING or not node.standard
