"""Follow each input through the graph, as far as the nodes that show what it is."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple

import onnx

from pytest_trt.facts.values import Axis, InputRole, Use
from pytest_trt.graph.bindings.model import all_nodes, load, reads
from pytest_trt.graph.reference.flow import downstream
from pytest_trt.inputs.constants import COPIES, Constants

_HIDING = -1000  # A score that is lowered by this much gets no attention.
_ROUGHLY_COPIES = {"Abs", "Ceil", "Concat", "Floor", "Relu", "Round", "TopK"}
_LOOKUPS = {"Gather", "GatherElements", "GatherND"}
_SCATTERS = {"Scatter", "ScatterElements", "ScatterND"}
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# The operands that have one meaning, by their operator and their place.
_OPERANDS: dict[tuple[str, int], InputRole] = {
    **dict.fromkeys([("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)], "length"),
    **dict.fromkeys([("Slice", 2), ("Range", 1), ("Attention", 6)], "length"),
    **dict.fromkeys([("NonMaxSuppression", 0), ("NonMaxSuppression", 1)], "share"),
    ("Slice", 1): "place",
    ("TensorScatter", 2): "slot",
    **dict.fromkeys([("And", 0), ("And", 1), ("Or", 0), ("Or", 1), ("Compress", 1)], "flag"),
    **dict.fromkeys([("CumSum", 0), ("ReduceSum", 0), ("Attention", 3), ("If", 0)], "flag"),
    **dict.fromkeys([("Sin", 0), ("Cos", 0)], "angle"),
    **dict.fromkeys([("Div", 1), ("Reciprocal", 0), ("Log", 0), ("Sqrt", 0)], "divisor"),
}


class _Path(NamedTuple):
    """A tensor that holds `scale * x + shift` of the input x. `tested` means as true or false."""

    tensor: str
    scale: float = 1
    shift: float = 0
    tested: bool = False
    column: int | None = None  # The only one of x's last axis that it has.
    offsets: tuple[float, ...] = ()  # What is added to each column, if that differs.

    def mapped(self, scale: float, shift: float = 0) -> _Path:
        return self._replace(scale=self.scale * scale, shift=self.shift * scale + shift)

    def input_at(self, value: float) -> float:
        return (value - self.shift) / self.scale


_Readers = dict[str, list[tuple[onnx.NodeProto, int]]]


def trace(path: Path) -> dict[str, Use]:
    """Return what a model does with each of its inputs."""
    model = load(path, None)
    graph, constants = model.proto.graph, Constants(model)
    readers: _Readers = defaultdict(list)
    for node in all_nodes(graph):
        for place, name in enumerate(node.input):
            readers[name].append((node, place))
    needed = set(model.outputs)
    for node in reversed(graph.node):
        needed.update(() if needed.isdisjoint(node.output) else reads(node))
    uses = {}
    for name in model.inputs:
        if name not in needed:
            uses[name] = Use("nothing")
        elif downstream(graph, [name]).isdisjoint(model.outputs):
            uses[name] = Use("shape")
        else:
            uses[name] = _Walk(constants).follow(name, readers)
    return uses


class _Walk:
    """Each step returns the path behind a node, or None if the input's own values end there."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._roles: dict[InputRole, _Path] = {}  # Each with the shortest path to it.
        self._indices: list[tuple[int, int]] = []
        self._columns: dict[int, int] = {}
        self._along: Axis | None = None
        self._reach: float | None = None
        self._keeps: int | None = None
        self._equals: dict[int, None] = {}
        self._steps: int | None = None

    def follow(self, name: str, readers: _Readers) -> Use:
        paths, seen = deque([_Path(name)]), {name}
        while paths:
            path = paths.popleft()
            for node, place in readers[path.tensor]:
                behind = self._step(path, node, place)
                if behind and behind.scale and math.isfinite(behind.scale + behind.shift):
                    paths += (each for each in self._ends(behind, node) if each.tensor not in seen)
                    seen.update(node.output)
        first = self._roles.get("number") or self._roles.get("angle") or _Path(name)
        lows, highs = zip(*self._indices, strict=True) if self._indices else ((), ())
        indices = (max(lows), min(highs)) if self._indices else None
        columns = range(self._constants.size(name, -1) or 0) if self._columns and indices else ()
        return Use(
            "values",
            tuple(sorted(self._roles)),
            first.scale,
            first.shift,
            reach=self._reach,
            indices=indices,
            keeps=self._keeps,
            columns=tuple(self._columns.get(column, min(highs)) for column in columns),
            along=self._along,
            equals=tuple(self._equals),
            steps=self._steps,
        )

    def _ends(self, path: _Path, node: onnx.NodeProto) -> list[_Path]:
        """Return the path at each of a node's outputs, with the column that it has picked."""
        kind, constants = node.op_type, self._constants
        ends = [path._replace(tensor=name) for name in node.output[: 1 if kind == "TopK" else None]]
        axis = _attribute(node, "axis")
        if kind == "Slice":
            axis = int(constants.number(node.input[3]) or 0) if node.input[3:] else 0
        if path.column is not None or not constants.is_last(node.input[0], axis):
            return ends
        if kind == "Split" and len(ends) == constants.size(node.input[0], -1):
            return [end._replace(column=index) for index, end in enumerate(ends)]
        starts = constants.numbers(node.input[1]) if kind in ("Gather", "Slice") else ()
        if len(starts) == 1 and (kind == "Gather" or constants.size(node.output[0], -1) == 1):
            return [ends[0]._replace(column=int(starts[0]))]
        return ends

    def _note(self, role: InputRole, path: _Path) -> None:
        if not path.tested or role in ("mask", "flag"):
            self._roles.setdefault(role, path)

    def _step(self, path: _Path, node: onnx.NodeProto, place: int) -> _Path | None:
        kind = node.op_type
        if role := _OPERANDS.get((kind, place)):
            self._note(role, path)
            return path if kind in ("And", "Or") else None
        if (kind in _LOOKUPS | _SCATTERS and place == 1) or (kind, place) == ("OneHot", 0):
            self._index(path, node)
            return None
        if kind == "Cast" and _attribute(node, "to") == onnx.TensorProto.BOOL:
            self._note("flag", path)
            return path._replace(tested=True)
        if kind in _ROUGHLY_COPIES or (kind in COPIES and not place) or (kind == "Where" and place):
            return path
        if kind == "Not":
            return path.mapped(-1, 1)
        if (kind, place) == ("Where", 0):
            self._select(path, node)
            return None
        return None if kind in ("Shape", "Size", *COPIES) else self._calculate(path, node, place)

    def _calculate(self, path: _Path, node: onnx.NodeProto, place: int) -> _Path | None:
        kind, others = node.op_type, [n for i, n in enumerate(node.input) if n and i != place]
        if kind in _COMPARISONS:
            return self._compare(path, kind, others[0])
        if not self._constants.data.isdisjoint(others):
            self._note("factor" if kind in ("Mul", "Min", "Max", "Clip") else "number", path)
            return None
        number = self._constants.number(others[0]) if others else None
        if kind == "Mul" and number is not None and number <= _HIDING:
            self._hides(path, shown=0)
        elif kind in ("Add", "Sub"):
            sign, offsets = -1 if kind == "Sub" else 1, self._constants.numbers(others[0])
            path = path._replace(offsets=tuple(offsets)) if sign > 0 and offsets[1:] else path
            return path.mapped(sign, number or 0) if place else path.mapped(1, sign * (number or 0))
        elif kind in ("Mul", "Div"):
            return path.mapped((number or 1) ** (1 if kind == "Mul" else -1))
        elif kind in ("Clip", "Min", "Max", "Mod") or self._is_outer_product(node, place):
            return path
        else:
            if kind == "QuantizeLinear" and number and not path.shift:
                self._reach = abs(path.input_at(127 * number))
            self._note("number", path)
        return None

    def _is_outer_product(self, node: onnx.NodeProto, place: int) -> bool:
        """Positions are multiplied by frequencies in that way."""
        if node.op_type == "MatMul":
            return place == 1 or self._constants.size(node.input[1], 0) == 1
        return bool(node.op_type == "Einsum")

    def _compare(self, path: _Path, kind: str, other: str) -> _Path | None:
        if (steps := self._constants.counting(other)) is not None:
            self._note("length", path)
            self._along = self._along or self._constants.axis_of_input(other, -1)
            self._steps = self._steps or round(steps / abs(path.scale)) or None
            return None
        if (number := self._constants.number(other)) is None:
            self._note("number", path)
            return None
        self._note("flag", path)
        if kind == "Equal" and not path.tested and (value := path.input_at(number)).is_integer():
            self._equals[int(value)] = None
        inverts = (kind == "Equal" and number == 0) or kind.startswith("Less")
        return (path.mapped(-1, 1) if inverts else path)._replace(tested=True)

    def _select(self, path: _Path, node: onnx.NodeProto) -> None:
        self._note("flag", path)
        for shown, branch in enumerate(node.input[1:]):
            if (self._constants.number(branch) or 0) <= _HIDING:
                self._hides(path, shown)

    def _hides(self, path: _Path, shown: int) -> None:
        """Note a node that hides an element unless the path's tensor has the value `shown`."""
        self._note("mask", path)
        if self._keeps is None and (value := path.input_at(shown)) in (0, 1):
            self._keeps = int(value)

    def _index(self, path: _Path, node: onnx.NodeProto) -> None:
        constants, table, axis = self._constants, node.input[0], _attribute(node, "axis")
        if node.op_type == "OneHot":
            size, is_weight = int(constants.number(node.input[1]) or 0), True
        else:
            size = constants.size(table, axis) or 0
            is_weight = node.op_type in _LOOKUPS and table not in constants.data
        adds = any(each.name == "reduction" and each.s != b"none" for each in node.attribute)
        if is_weight and size:
            self._note("index", path)
        elif node.op_type in _SCATTERS and not adds:
            self._note("slot", path)
        else:  # One less than a length is the place of its last element.
            self._note("length" if (path.scale, path.shift) == (1, -1) else "place", path)
        self._along = self._along or constants.axis_of_input(table, axis)
        low, high = sorted((path.input_at(0), path.input_at(size - 1)))
        if size and not path.tested and (low := max(math.ceil(low), 0)) <= high < 2**31:
            self._indices.append((int(low), math.floor(high)))
            self._note_columns(path, size, math.floor(high))

    def _note_columns(self, path: _Path, size: int, high: int) -> None:
        """Columns can have a table each, or each a part of one table."""
        highs = {} if path.column is None else {path.column: high}
        if path.offsets and list(path.offsets) == sorted(set(path.offsets)):
            parts = itertools.pairwise((*path.offsets, size))
            highs = dict(enumerate(int(end - start) - 1 for start, end in parts))
        for column, last in highs.items():
            self._columns[column] = min(self._columns.get(column, last), last)


def _attribute(node: onnx.NodeProto, name: str) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), 0)
