"""A graph's inputs as TensorRT's parser gives them, with the shape tensors among them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from pytest_trt.facts.base import RunError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.snapshot import DYNAMIC, Range
from pytest_trt.facts.text import quote
from pytest_trt.graph.bindings.model import BareModel, Tensor, all_nodes
from pytest_trt.graph.bindings.sizes import DATA_DEPENDENT
from pytest_trt.runtime import build_profiles

# By operator, the inputs whose values decide a shape.
_SHAPING = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Pad", "OneHot", "Split"), (1,)),
    "ConstantOfShape": (0,),
    "Range": (0, 1, 2),
    "Resize": (3,),
    "Slice": (1, 2, 4),
}
# TensorRT computes these only on the GPU. A size that follows from one is decided by the data.
_ON_THE_GPU = (
    *DATA_DEPENDENT,
    *("ArgMax", "ArgMin", "TopK", "CumSum", "Softmax", "LogSoftmax", "Einsum", "Trilu"),
    *("Scatter", "ScatterElements", "ScatterND"),
)
_MAX_VALUES = 64  # TensorRT's limit for a shape tensor.


@dataclass(frozen=True)
class Input:
    name: str
    declared: Tensor
    is_shape_tensor: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(s if isinstance(s, int) else DYNAMIC for s in self.declared.shape or ())

    def get_dimension_name(self, axis: int) -> str:
        return size if isinstance(size := (self.declared.shape or ())[axis], str) else ""

    def holding(self, sizes: tuple[int, ...]) -> Tensor:
        """Return the tensor in a request. `sizes` are its shape, or a shape tensor's values."""
        dtype = self.declared.dtype
        if not self.is_shape_tensor:
            return Tensor(dtype, sizes)
        values = np.array(sizes, onnx.helper.tensor_dtype_to_np_dtype(dtype))
        return Tensor(dtype, self.shape, values.reshape(self.shape))


def inputs_of(model: BareModel) -> list[Input]:
    shaping = _shaping(model)
    found = []
    for name, tensor in model.inputs.items():
        if tensor.shape is None:
            raise RunError(f"The input {quote(name)} has no shape, and TensorRT needs its rank")
        whole = tensor.dtype in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
        small = tensor.sizes is not None and math.prod(tensor.sizes) <= _MAX_VALUES
        found.append(Input(name, tensor, name in shaping and whole and small))
    return found


def profiles_of(
    model: BareModel, inputs: Sequence[Input], options: BuildOptions
) -> list[dict[str, Range]]:
    """Return each profile's ranges. The flags name an input as the parser does."""
    named = [replace(tensor, name=model.name_in_engine(tensor.name)) for tensor in inputs]
    given = build_profiles.resolve(named, options.profiles)
    profiles = (build_profiles.complete(named, each) for each in given or ({},))
    return [{t.name: each[model.name_in_engine(t.name)] for t in inputs} for each in profiles]


def _shaping(model: BareModel) -> set[str]:
    """Return the tensors whose values, and not only whose sizes, some shape is computed from."""
    found = set[str]()
    for node in reversed(list(all_nodes(model.proto.graph))):
        found.update(node.input[i] for i in _SHAPING.get(node.op_type, ()) if i < len(node.input))
        carries = onnx.defs.has(node.op_type) and node.op_type not in ("Shape", "Size")
        if carries and node.op_type not in _ON_THE_GPU and found.intersection(node.output):
            found.update(node.input)
        found.discard("")
    return found
