"""Load an ONNX model so that it is small and in order, and its exporter's notes are set aside."""

from __future__ import annotations

import graphlib
import heapq
import math
from collections.abc import Collection, Iterator, KeysView
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from pytest_trt.facts.base import RunError
from pytest_trt.facts.text import quote

# A larger tensor is a weight. Only smaller ones can decide a shape.
SMALL = 1024

# ONNX has dropped these, and every TensorRT has them. Like Tanh, they keep the type and the shape.
_RETIRED = ("ImageScaler", "ScaledTanh", "ParametricSoftplus")

# A number, the name of a dynamic axis, or None.
Size = int | str | None


@dataclass(frozen=True)
class Tensor:
    """What is known of a tensor. `dtype` is a TensorProto.DataType, which is 0 if unknown."""

    dtype: int = 0
    shape: tuple[Size, ...] | None = None
    values: Any = None  # An array, if the tensor is small and no request's data decides it.
    after_data: bool = False  # Whether it follows from a size that the data decides.

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        # Some exporters write a dynamic size as -1.
        sizes = (
            axis.dim_value
            if axis.HasField("dim_value") and axis.dim_value >= 0
            else axis.dim_param or None
            for axis in kind.shape.dim
        )
        return cls(kind.elem_type, tuple(sizes) if kind.HasField("shape") else None)

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The shape, if all its sizes are numbers."""
        numbers = tuple(size for size in self.shape or () if isinstance(size, int))
        return numbers if numbers == self.shape else None

    def describe(self, name: str) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, self.dtype, self.shape)


@dataclass(frozen=True)
class BareModel:
    """In `proto`, the weights have become inputs, and only inputs have a shape."""

    proto: onnx.ModelProto
    inputs: dict[str, Tensor]
    outputs: KeysView[str]  # In order.
    declared: dict[str, Tensor]  # What the exporter wrote down. TensorRT does not go by it.
    major: int | None  # Of the TensorRT that is to build it.
    functions: tuple[str, ...]  # Those of its own that it calls. They are inlined.

    @property
    def opset(self) -> int:
        versions = (o.version for o in self.proto.opset_import if o.domain in ("", "ai.onnx"))
        return int(next(versions, onnx.defs.onnx_opset_version()))

    def name_in_engine(self, input: str) -> str:
        """The parser renames an input that is an output too."""
        return f"__{input}" if input in self.outputs else input

    @property
    def plugins(self) -> list[onnx.NodeProto]:
        """The nodes that are no operators of ONNX."""
        return [node for node in all_nodes(self.proto.graph) if not onnx.defs.has(node.op_type)]


def read(path: Path) -> onnx.ModelProto:
    """Return a model without its external data."""
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception:  # protobuf's errors have no base that onnx exports.
        raise RunError("The ONNX model is cut short or damaged") from None


def load(path: Path, major: int | None) -> BareModel:
    proto = read(path)
    graph = proto.graph
    stored = {tensor.name for tensor in graph.initializer}  # Old models list them as inputs.
    inputs = {value.name: Tensor.of(value) for value in graph.input if value.name not in stored}
    declared = {value.name: Tensor.of(value) for value in (*graph.value_info, *graph.output)}
    replace_all(graph.input, [value for value in graph.input if value.name in inputs])
    _drop_weights(graph)
    called = {node.op_type for node in all_nodes(graph)}
    functions = tuple(function.name for function in proto.functions if function.name in called)
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    sort_nodes(proto.graph)
    _tidy(proto.graph, path.parent)
    once = {value.name: value for value in proto.graph.output}  # The parser marks each name once.
    replace_all(proto.graph.output, list(once.values()))
    return BareModel(proto, inputs, once.keys(), declared, major, functions)


def branches(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for branch in branches(node):
            yield from all_nodes(branch)


def reads(node: onnx.NodeProto) -> list[str]:
    """Return a node's inputs, and what its subgraphs take from the graph around them."""
    found = [name for name in node.input if name]
    for graph in branches(node):
        own = _given(graph).union(*(inner.output for inner in graph.node))
        used = (name for inner in graph.node for name in reads(inner))
        found += (name for name in (*used, *(v.name for v in graph.output)) if name not in own)
    return found


def title(node: onnx.NodeProto) -> str:
    return f"The node {quote(node.name or ', '.join(node.output))} ({quote(node.op_type)})"


def _given(graph: onnx.GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {value.name for value in (*graph.input, *graph.initializer, *sparse)}


def replace_all(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)


def _drop_weights(graph: onnx.GraphProto) -> None:
    def is_small(name: str, tensor: onnx.TensorProto) -> bool:
        if not (small := math.prod(tensor.dims) <= SMALL):
            graph.input.append(Tensor(tensor.data_type, tuple(tensor.dims)).describe(name))
        return small

    def is_kept(node: onnx.NodeProto) -> bool:
        constants = node.attribute if node.op_type == "Constant" else ()
        return all(is_small(node.output[0], attribute.t) for attribute in constants)

    replace_all(
        graph.initializer, [each for each in graph.initializer if is_small(each.name, each)]
    )
    replace_all(graph.node, list(filter(is_kept, graph.node)))


def sort_nodes(graph: onnx.GraphProto, outer: Collection[str] = ()) -> None:
    """Put each node after those that it reads, as TensorRT does. Sorted nodes keep their order."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    known = {*outer, *_given(graph), *makers}
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for index, node in enumerate(graph.node):
        for name in set(reads(node)) - known:
            raise RunError(f"{title(node)} reads {quote(name)}, which nothing gives")
        order.add(index, *(makers[name] for name in reads(node) if name in makers))
        for branch in branches(node):
            sort_nodes(branch, known)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        raise RunError(f"{title(graph.node[error.args[1][0]])} depends on itself") from None
    ready, nodes = sorted(order.get_ready()), []
    while ready:
        order.done(index := heapq.heappop(ready))
        nodes.append(graph.node[index])
        for index in order.get_ready():
            heapq.heappush(ready, index)
    replace_all(graph.node, nodes)
    for name in (output.name for output in graph.output if output.name not in known):
        raise RunError(f"Nothing gives the output {quote(name)}")


def _tidy(graph: onnx.GraphProto, folder: Path) -> None:
    """Forget declared shapes, and fetch small external tensors."""
    for node in graph.node:
        for branch in branches(node):
            _tidy(branch, folder)
        if node.op_type in _RETIRED:
            node.op_type = "Tanh"
            del node.attribute[:]
        if onnx.defs.has(node.op_type):  # TensorRT goes by the name alone.
            node.domain = ""
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for tensor in (*graph.initializer, *(a.t for node in graph.node for a in node.attribute)):
        if tensor.data_location == tensor.EXTERNAL and math.prod(tensor.dims) <= SMALL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            with (folder / entries["location"]).open("rb") as stream:  # onnx refuses a link.
                stream.seek(int(entries.get("offset", 0)))
                tensor.raw_data = stream.read(int(entries.get("length", -1)))
            tensor.data_location = tensor.DEFAULT
