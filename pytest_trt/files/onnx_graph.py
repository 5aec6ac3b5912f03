"""Read the outline of an ONNX model: its names, its nodes, and where its weights lie.

The `onnx` package is optional, and copies all weights into memory. This walks the file's protobuf
encoding and skips them. The field numbers are those of onnx.proto.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.facts.captured import ExternalData
from pytest_trt.facts.snapshot import DYNAMIC, Shape
from pytest_trt.files.headers import read_header

_FLOAT = 1
# The bytes of one element, by TensorProto.DataType. Narrower types are left out.
ELEMENT_BYTES = {
    **dict.fromkeys((2, 3, 9, 17, 18, 19, 20), 1),
    **dict.fromkeys((4, 5, 10, 16), 2),
    **dict.fromkeys((1, 6, 12), 4),
    **dict.fromkeys((7, 11, 13), 8),
}
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.

# For each field number of a message: the bytes of each of its values, as positions in the file.
_Message = defaultdict[int, list[range]]


@dataclass(frozen=True)
class Constant:
    """An initializer, or a node's tensor. Its values are the bytes `spans` of `file`."""

    name: str
    data_type: int
    file: Path
    spans: list[range]
    location: str | None = None  # What the model calls `file`, if that is external data.
    varints: bool = False  # Whether each element's bits are encoded as a varint.


@dataclass(frozen=True)
class Node:
    operator: str
    standard: bool  # Not a plugin, and not a function of the model's own.
    inputs: list[str]
    outputs: list[str]
    branch_outputs: list[str]  # The outputs of its subgraphs.
    name: str = ""


@dataclass(frozen=True)
class AttributedNode:
    """A node with its attributes: integers, and strings as their places in the file."""

    inputs: list[str]
    outputs: list[str]
    numbers: dict[str, int]
    strings: dict[str, range]


@dataclass(frozen=True)
class Graph:
    """`nodes` and `constants` include those of subgraphs."""

    inputs: dict[str, Shape | None]  # None where not even the rank is declared.
    outputs: list[str]
    nodes: list[Node]
    constants: list[Constant]
    axis_names: dict[str, list[str]]  # Of the inputs and outputs. An axis with none has "".
    element_types: dict[str, int]  # Their TensorProto.DataType.


def read_graph(path: Path) -> Graph:
    """Return the graph of an ONNX file, or raise a ValueError if it is cut short or damaged."""
    with _reading(path) as reader:
        return reader.read()


def read_nodes(path: Path, operator: str) -> list[AttributedNode]:
    """Return the main graph's nodes of one operator, or raise as `read_graph` does."""
    with _reading(path) as reader:
        return list(reader.nodes_of(operator))


def read_metadata(path: Path) -> dict[str, str]:
    """Return a model's `metadata_props`, or raise as `read_graph` does."""
    with _reading(path) as reader:
        return reader.metadata()


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[_Reader]:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield _Reader(path, data)
        except (LookupError, RecursionError, ValueError):
            raise ValueError("it is cut short or damaged") from None


def read_external_data(path: Path) -> list[ExternalData]:
    """Return the files that a model's weights are in. A damaged model has none."""
    try:
        with _reading(path) as reader:
            constants = reader.every_constant()
    except ValueError:  # Whoever parses the model says more.
        return []
    needed: dict[str, int] = defaultdict(int)
    for constant in constants:
        if constant.location is not None:
            needed[constant.location] = max(needed[constant.location], constant.spans[0].stop)
    found = []
    for location, size in needed.items():
        file = path.parent / location
        readable = os.path.isfile(file) and os.access(file, os.R_OK)  # noqa: PTH113  (never raises)
        found.append(ExternalData(location, size, read_header(file) if readable else None))
    return found


def weight_files(path: Path) -> list[Path]:
    """Return those files of a model's external data that exist."""
    return [path.parent / data.location for data in read_external_data(path) if data.file]


class _Reader:
    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self._path, self._data = path, data
        self._nodes: list[Node] = []
        self._constants: list[Constant] = []
        self._axis_names: dict[str, list[str]] = {}
        self._element_types: dict[str, int] = {}

    def read(self) -> Graph:
        graph = self._message(self._message([range(len(self._data))])[7])
        outputs = self._graph(graph)
        if not outputs:
            raise ValueError
        weights = {constant.name for constant in self._constants}  # Old models list them as inputs.
        values = map(self._value, graph[11])
        inputs = {name: shape for name, shape in values if name not in weights}
        return Graph(
            inputs, outputs, self._nodes, self._constants, self._axis_names, self._element_types
        )

    def every_constant(self) -> list[Constant]:
        """Return the graph's constants, with its sparse ones and those of the model's functions."""
        model = self._message([range(len(self._data))])
        self._graph(graph := self._message(model[7]))
        for function in self._messages(model[25]):
            for node in self._messages(function[7]):
                self._node(node)
        parts = (span for sparse in self._messages(graph[15]) for span in sparse[1] + sparse[2])
        return [*self._constants, *(self._tensor(tensor, "") for tensor in self._messages(parts))]

    def nodes_of(self, operator: str) -> Iterator[AttributedNode]:
        spans = self._message(self._message([range(len(self._data))])[7])[1]
        # A search is much faster than reading each node.
        likely = (s for s in spans if self._data.find(operator.encode(), s.start, s.stop) >= 0)
        for node in self._messages(likely):
            if self._text(node[4]) == operator:
                attributes = {self._text(each[1]): each for each in self._messages(node[5])}
                yield AttributedNode(
                    *self._ends(node),
                    {name: sum(self._numbers(each[3])) for name, each in attributes.items()},
                    {name: each[4][-1] for name, each in attributes.items() if each[4]},
                )

    def metadata(self) -> dict[str, str]:
        return self._entries(self._message([range(len(self._data))])[14])

    def _entries(self, spans: list[range]) -> dict[str, str]:
        return {self._text(entry[1]): self._text(entry[2]) for entry in self._messages(spans)}

    def _graph(self, graph: _Message) -> list[str]:
        """Take up a graph's initializers and nodes, and return the names of its outputs."""
        for tensor in self._messages(graph[5]):
            self._constants.append(self._tensor(tensor, self._text(tensor[8])))
        for node in self._messages(graph[1]):
            self._nodes.append(self._node(node))
        return [self._value(span)[0] for span in graph[12]]

    def _ends(self, node: _Message) -> tuple[list[str], list[str]]:
        return [self._text([span]) for span in node[1]], [self._text([span]) for span in node[2]]

    def _node(self, node: _Message) -> Node:
        inputs, outputs = self._ends(node)
        operator, branch_outputs = self._text(node[4]), list[str]()
        name = outputs[0] if outputs else ""
        for attribute in self._messages(node[5]):
            for tensor in self._messages(attribute[5] + attribute[10]):
                self._constants.append(self._tensor(tensor, name))
            if operator == "Constant" and (floats := attribute[2] + attribute[7]):
                self._constants.append(Constant(name, _FLOAT, self._path, floats))
            for graph in self._messages(attribute[6] + attribute[11]):
                branch_outputs += self._graph(graph)
        standard = self._text(node[7]) in ("", "ai.onnx")
        return Node(operator, standard, inputs, outputs, branch_outputs, self._text(node[3]))

    def _tensor(self, tensor: _Message, name: str) -> Constant:
        data_type = sum(self._numbers(tensor[2]))
        if self._numbers(tensor[14]) != [1]:  # Its data_location is not EXTERNAL.
            plain = tensor[9] or tensor[4] or tensor[10]  # raw_data, float_data or double_data.
            return Constant(name, data_type, self._path, plain or tensor[5], varints=not plain)
        entries = self._entries(tensor[13])
        size = math.prod(self._numbers(tensor[1])) * ELEMENT_BYTES.get(data_type, 0)
        start, location = int(entries.get("offset", 0)), entries["location"]
        span = range(start, start + (size or int(entries.get("length", 0))))
        return Constant(name, data_type, self._path.parent / location, [span], location)

    def _value(self, span: range) -> tuple[str, Shape | None]:
        """Return the name and the shape of a graph's input or output."""
        value = self._message([span])
        tensor_type = self._message(self._message(value[2])[1])
        self._element_types[self._text(value[1])] = sum(self._numbers(tensor_type[1]))
        shape = tensor_type[2]
        axes = list(self._messages(self._message(shape)[1]))
        self._axis_names[self._text(value[1])] = [self._text(axis[2]) for axis in axes]
        numbers = (self._numbers(axis[1]) for axis in axes)
        # Some exporters write a dynamic size as -1, which is 2**64 - 1 here.
        sizes = tuple(size[0] if size and size[0] < 1 << 63 else DYNAMIC for size in numbers)
        return self._text(value[1]), sizes if shape else None

    def _messages(self, spans: Iterable[range]) -> Iterator[_Message]:
        return (self._message([span]) for span in spans)

    def _message(self, spans: Iterable[range]) -> _Message:
        """Return the fields of one message, which may be written in several parts."""
        fields: _Message = defaultdict(list)
        for span in spans:
            end = span.start
            while end < span.stop:
                tag, start = self._varint(end)
                if tag & 7 == 0:
                    end = self._varint(start)[1]
                elif tag & 7 == 2:
                    length, start = self._varint(start)
                    end = start + length
                else:
                    end = start + _FIXED_BYTES[tag & 7]
                fields[tag >> 3].append(range(start, end))
            if end > span.stop:
                raise ValueError
        return fields

    def _varint(self, start: int) -> tuple[int, int]:
        """Return the number at `start`, and where it ends."""
        if (byte := self._data[start]) < 0x80:
            return byte, start + 1
        number = 0
        for index, byte in enumerate(self._data[start : start + 10]):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return number, start + index + 1
        raise ValueError

    def _numbers(self, spans: Iterable[range]) -> list[int]:
        numbers = []
        for span in spans:
            position = span.start
            while position < span.stop:
                number, position = self._varint(position)
                numbers.append(number)
        return numbers

    def _text(self, spans: list[range]) -> str:
        return (
            self._data[spans[-1].start : spans[-1].stop].decode(errors="replace") if spans else ""
        )
