"""The features that a node needs: its operator, its types, and each use that some release lacks.

`catalog/operators.py` says which releases have them. One that is not in its table, none has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from pytest_trt.catalog import operators
from pytest_trt.graph.bindings.model import BareModel, Tensor, branches
from pytest_trt.graph.bindings.sizes import AXES_AS_INPUT

MAX_AXES = 8
MAX_K = 3840
_FLOATS = {"FLOAT", "FLOAT16", "BFLOAT16"}
_INTEGERS = {"INT32", "INT64"}
_TAKE_UINT8 = ("Cast", "CastLike", "Identity", "Shape", "Size", "Equal")
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear")
_COORDINATES = (
    *("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("asymmetric", "align_corners"),
)
# Of these, all inputs but a Where's condition have to be of one type.
_OF_ONE_TYPE = (
    *("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "Concat", "Where", "MatMul"),
    *("Gemm", "Conv", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)


class Origins:
    """The tensors that are `stored` in the file, and those that are `copies` of such."""

    def __init__(self, model: BareModel, nodes: Iterable[onnx.NodeProto]) -> None:
        graph, self.outputs = model.proto.graph, model.outputs
        self.stored = {each.name for each in (*graph.initializer, *graph.input)} - {*model.inputs}
        self.copies: set[str] = set()
        for node in nodes:
            self.stored.update(node.output if node.op_type == "Constant" else ())
            self.stored.update(each.name for g in branches(node) for each in g.initializer)
            if node.op_type in ("Identity", "Cast") and self.is_constant(node.input[0]):
                self.copies.update(node.output)

    def is_constant(self, name: str) -> bool:
        return name in self.stored or name in self.copies


@dataclass(frozen=True)
class Usage:
    """One node. An input that is left out is None."""

    node: onnx.NodeProto
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    opset: int
    origins: Origins

    def get(self, name: str, default: Any = None) -> Any:
        """Return an attribute."""
        for attribute in (each for each in self.node.attribute if each.name == name):
            value = onnx.helper.get_attribute_value(attribute)
            return value.decode(errors="replace") if isinstance(value, bytes) else value
        return default

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Tensor:
        return (self.inputs[index] if self.has(index) else None) or Tensor()

    def type(self, index: int = 0) -> str:
        return _name(self.input(index))

    def rank(self, index: int = 0) -> int | None:
        return None if (shape := self.input(index).shape) is None else len(shape)

    def values(self, index: int) -> list[Any] | None:
        values = self.input(index).values
        return None if values is None else list(values.flat)

    def computed(self, index: int) -> bool:
        """Return whether an input is there, and is no initializer or Constant."""
        return self.has(index) and self.node.input[index] not in self.origins.stored

    @property
    def output_count(self) -> int:
        return len(list(filter(None, self.node.output)))


def _keeps_some_axes(use: Usage) -> bool:
    """TensorRT 8 reduces every axis, which is right if the input names them all, or none."""
    axes = use.values(1)
    return use.has(1) and (axes is None or len(axes) not in (0, use.rank()))


def _splits_unequally(use: Usage) -> bool:
    return bool(use.get("num_outputs")) and len({tensor.sizes for tensor in use.outputs}) > 1


def _casts_uint8_and_integer(use: Usage) -> bool:
    ends = {use.type(), *map(_name, use.outputs)}
    return "UINT8" in ends and bool(ends & {"INT8", "BOOL", *_INTEGERS})


def _passes_uint8_on(use: Usage) -> bool:
    is_inner = use.node.output[0] not in use.origins.outputs and use.computed(0)
    return is_inner and "UINT8" in map(_name, use.outputs)


# fmt: off
LIMITS: list[tuple[str, str, Callable[[Usage], object]]] = [
    ("ArgMax ArgMin", "{} of an input with one axis", lambda u: u.rank() == 1),
    ("Attention", "Attention with a cache, softcap or several outputs",
     lambda u: u.has(4) or u.get("softcap") or u.output_count > 1),
    ("AveragePool MaxPool LpPool", "{} with dilations", lambda u: {*u.get("dilations", ())} - {1}),
    ("BatchNormalization", "{} in training mode", lambda u: u.get("training_mode")),
    ("Cast", "Cast between UINT8 and an integer", _casts_uint8_and_integer),
    ("Cast CastLike Identity", "UINT8 between nodes", _passes_uint8_on),
    ("Clip", "Clip of INT8", lambda u: u.type() == "INT8"),
    ("CumSum", "CumSum with a computed axis", lambda u: u.computed(1)),
    ("DepthToSpace SpaceToDepth", "{} of other than 4 axes", lambda u: u.rank() not in (None, 4)),
    ("Dropout", "Dropout in training mode", lambda u: u.has(2) and u.values(2) != [False]),
    ("Einsum", "Einsum with an ellipsis or over two inputs",
     lambda u: "..." in u.get("equation", "") or u.has(2)),
    ("Einsum ReduceL2 Resize Upsample", "{} of integers", lambda u: u.type() in _INTEGERS),
    ("Gemm", "Gemm of other than matrices", lambda u: {u.rank(0), u.rank(1)} - {None, 2}),
    ("GridSample", "GridSample with 5 axes", lambda u: u.rank() == 5),
    ("GridSample", "GridSample with the modes of opset 20",
     lambda u: u.get("mode") in ("linear", "cubic")),
    ("GroupNormalization", "GroupNormalization of opset 21", lambda u: u.opset >= 21),
    ("InstanceNormalization", "{} with computed weights", lambda u: u.computed(1) or u.computed(2)),
    ("LayerNormalization MaxPool", "{} with several outputs", lambda u: u.output_count > 1),
    ("LpNormalization LpPool", "{} with p above 2", lambda u: u.get("p", 2) > 2),
    ("LSTM", "LSTM with input_forget", lambda u: u.get("input_forget")),
    ("LSTM GRU RNN", "recurrent layers with layout = 1", lambda u: u.get("layout")),
    ("Mod", "Mod of floats without fmod", lambda u: u.type() in _FLOATS and not u.get("fmod")),
    ("Pad", "Pad with axes", lambda u: u.has(3)),
    ("Pad", "Pad with computed axes", lambda u: u.computed(3)),
    ("Pad", "Pad with the mode wrap", lambda u: u.get("mode") == "wrap"),
    ("Pow", "Pow of integers", lambda u: u.type() in _INTEGERS),
    ("Pow", "Pow with an integer exponent", lambda u: u.type(1) in _INTEGERS),
    ("QuantizeLinear DequantizeLinear", "Q/DQ with no zero point", lambda u: not u.has(2)),
    ("Range", "Range of 16-bit floats", lambda u: u.type() in ("FLOAT16", "BFLOAT16")),
    (" ".join(AXES_AS_INPUT), "reductions with their axes as an input", _keeps_some_axes),
    ("ReduceSum", "reductions with an empty list of axes", lambda u: u.values(1) == []),
    ("ReduceSum", "ReduceSum with computed axes",
     lambda u: u.has(1) and not u.origins.is_constant(u.node.input[1])),
    ("ReduceMax ReduceMin", "{} of BOOL", lambda u: u.type() == "BOOL"),
    ("Resize", "Resize with antialias", lambda u: u.get("antialias")),
    ("Resize", "Resize with axes", lambda u: len(u.get("axes", ())) not in (0, u.rank())),
    ("Resize", "Resize with keep_aspect_ratio_policy",
     lambda u: u.get("keep_aspect_ratio_policy", "stretch") != "stretch"),
    ("Resize", "Resize with this coordinate_transformation_mode",
     lambda u: u.get("coordinate_transformation_mode", "half_pixel") not in _COORDINATES),
    ("ScatterElements ScatterND", "{} with a reduction",
     lambda u: u.get("reduction", "none") != "none"),
    ("ScatterND", 'ScatterND with reduction = "none"', lambda u: u.get("reduction") == "none"),
    ("Shape", "Shape with start or end",
     lambda u: u.get("start") or u.get("end", MAX_AXES) < (u.rank() or MAX_AXES)),
    ("Sign", "Sign of integers", lambda u: u.type() in _INTEGERS),
    ("Slice", "Slice with computed axes", lambda u: u.computed(3)),
    ("Split", "Split into unequal parts by num_outputs", _splits_unequally),
    ("Squeeze Unsqueeze", "Squeeze and Unsqueeze with computed axes", lambda u: u.computed(1)),
    ("TopK", "TopK with a computed K", lambda u: u.computed(1)),
    ("TopK", f"TopK with K above {MAX_K}", lambda u: (u.values(1) or [u.get("k", 0)])[0] > MAX_K),
    ("Trilu", "Trilu with more than 3 axes", lambda u: (u.rank() or 0) > 3),
]
# fmt: on
_BY_OPERATOR = {
    operator: [(feature, test) for names, feature, test in LIMITS if operator in names.split()]
    for operator in " ".join(names for names, _, _ in LIMITS).split()
}


def of_node(use: Usage) -> Iterator[str]:
    operator = use.node.op_type
    yield f"the operator {operator}"
    for tensor in (*filter(None, use.inputs), *use.outputs):
        yield from of_tensor(tensor)
    if operators.is_ever_refused(typed := f"{operator} of {use.type()}"):
        yield typed
    takes_any = operator in (*_TAKE_UINT8, *_QUANTIZING) or any(branches(use.node))
    if not takes_any and any(use.type(i) == "UINT8" and use.computed(i) for i in range(3)):
        yield "computing in UINT8"
    if operator in _OF_ONE_TYPE:
        types = {use.type(index) for index in range(len(use.inputs))}
        yield from [operators.MIXED_FLOATS] * (len(types & _FLOATS) > 1)
        yield from [operators.MIXED_INTEGERS] * (types >= _INTEGERS)
    for feature, is_needed in _BY_OPERATOR.get(operator, ()):
        if is_needed(use):
            yield feature.format(operator)


def of_tensor(tensor: Tensor) -> Iterator[str]:
    if tensor.dtype:
        yield f"the type {_name(tensor)}"
    if len(tensor.shape or ()) > MAX_AXES:
        yield f"tensors of more than {MAX_AXES} axes"


def _name(tensor: Tensor) -> str:
    """TensorRT computes DOUBLE as FLOAT."""
    name: str = onnx.TensorProto.DataType.Name(tensor.dtype)
    return name.replace("DOUBLE", "FLOAT")
