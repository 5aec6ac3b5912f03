"""Follow one request through a graph, node by node, and note each tensor's type and shape.

ONNX's own inference loses a size once the graph computes it, as every transformer's does. So the
small tensors that follow from shapes and constants alone are computed too, as TensorRT does.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.reference

from pytest_trt.facts.base import RunError
from pytest_trt.graph.bindings.faults import fault_in
from pytest_trt.graph.bindings.model import SMALL, BareModel, Size, Tensor, branches, reads, title
from pytest_trt.graph.bindings.plugins import stock_outputs

DATA_DEPENDENT = ("NonZero", "NonMaxSuppression")
# Any size that changes from one of these counts to the other is decided by the data.
TRIAL_COUNTS = (2, 12)

# Since opset 18. TensorRT 8 is older, and 8.5 ignores that input and reduces every axis.
AXES_AS_INPUT = [
    f"Reduce{kind}"
    for kind in ("Max", "Min", "Mean", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
]

# By operator, the inputs that ONNX's inference reads only as INT64.
_TAKE_INT32 = {"Pad": (1, 3), **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK"), (1,))}

_Scope = dict[str, Tensor]


class Refused(RunError):
    """The graph cannot take a request."""


class Tracer:
    def __init__(self, model: BareModel) -> None:
        self.model = model
        self._evaluators: dict[bytes, Any] = {}
        self._named: dict[Size, Size] = {}
        self._count = 0

    def outputs(self, request: Mapping[str, Tensor]) -> _Scope:
        """Return the graph's outputs, with -1 for each size that the data decides."""
        self._named = {
            name: size
            for input, tensor in request.items()
            for name, size in zip(self.model.inputs[input].shape or (), tensor.shape or ())  # noqa: B905
            if isinstance(name, str)
        }
        few = self.trace(request, TRIAL_COUNTS[0])
        if not any(tensor.after_data for tensor in few.values()):
            return few
        many = self.trace(request, TRIAL_COUNTS[1])
        return {name: _merged(few[name], many[name]) for name in few}

    def trace(self, request: Mapping[str, Tensor], count: int) -> _Scope:
        graph, self._count = self.model.proto.graph, count
        given = {value.name: Tensor.of(value) for value in graph.input} | dict(request)
        return dict(zip(self.model.outputs, self.graph(graph, given), strict=True))

    def graph(self, graph: onnx.GraphProto, outer: _Scope) -> list[Tensor]:
        scope = outer | {tensor.name: _constant(tensor) for tensor in graph.initializer}
        for node in graph.node:
            inputs = {name: scope.get(name, Tensor()) for name in reads(node)}
            after_data = any(tensor.after_data for tensor in inputs.values())
            try:
                made = self.node(node, inputs)
            except Refused:
                # Neither a count that we made up nor a branch that may never run is a fault.
                if not after_data and not any(branches(node)):
                    raise
                made = []
            made += [Tensor()] * len(node.output)
            for name, tensor in zip(node.output, made, strict=False):
                scope[name] = replace(tensor, after_data=True) if after_data else tensor
        return [scope[value.name] for value in graph.output]

    def node(self, node: onnx.NodeProto, scope: _Scope) -> list[Tensor]:
        inputs = [scope[name] for name in node.input if name]
        if not onnx.defs.has(node.op_type):
            first = inputs[0] if inputs else Tensor()
            return stock_outputs(node, first) or list(map(self.as_declared, node.output))
        if node.op_type == "If" and (condition := inputs[0].values) is not None:
            branch = "then_branch" if condition.all() else "else_branch"
            return self.graph(next(a.g for a in node.attribute if a.name == branch), scope)
        if not all(tensor.dtype for tensor in scope.values()):
            return []
        scope = scope | dict(_as_onnx_wants(node, scope))
        made = self._infer(node, scope)
        if fault := fault_in(node, inputs, made[0]):
            raise Refused(f"{title(node)} is wrong: {fault}")
        if node.op_type in ("Resize", "Upsample") and (sizes := _scaled(inputs)):
            return [Tensor(made[0].dtype, sizes)]
        if self.model.major == 8 and node.op_type in AXES_AS_INPUT and len(inputs) > 1:
            return [Tensor(made[0].dtype, made[0].shape and (None,) * len(made[0].shape))]
        if node.op_type in DATA_DEPENDENT and made[0].shape:
            shape = tuple(self._count if size is None else size for size in made[0].shape)
            return [Tensor(made[0].dtype, shape, after_data=True)]
        values = self._values(node, scope, made)
        return [Tensor(t.dtype, v.shape, v) for t, v in zip(made, values, strict=False)] or made

    def as_declared(self, name: str) -> Tensor:
        """Return what the exporter says of a tensor, with the sizes of this request's axes."""
        tensor = self.model.declared.get(name, Tensor())
        sizes = (s if isinstance(s, int) else self._named.get(s) for s in tensor.shape or ())
        return Tensor(tensor.dtype, None if tensor.shape is None else tuple(sizes))

    def _alone(self, node: onnx.NodeProto, scope: _Scope) -> onnx.ModelProto:
        """Return a model of one node. TensorRT takes an operator from before its first opset."""
        opset = self.model.opset
        if not onnx.defs.has(node.op_type, opset):
            opset = onnx.defs.onnx_opset_version()
        known = {name: t.values for name, t in scope.items() if t.values is not None}
        graph = onnx.GraphProto(
            name="node",
            node=[node],
            input=[tensor.describe(name) for name, tensor in scope.items()],
            initializer=[onnx.numpy_helper.from_array(v, name) for name, v in known.items()],
            output=[onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        return onnx.ModelProto(ir_version=8, graph=graph, opset_import=[{"version": opset}])

    def _infer(self, node: onnx.NodeProto, scope: _Scope) -> list[Tensor]:
        try:
            graph = onnx.shape_inference.infer_shapes(self._alone(node, scope), False, True).graph
        except (onnx.shape_inference.InferenceError, ValueError) as error:
            reason = str(error).strip().rpartition("Error] ")[2]
            raise Refused(f"{title(node)} is wrong: {reason.rstrip('.')}") from None
        found = {value.name: _without_names(Tensor.of(value)) for value in graph.output}
        return [found.get(name, Tensor()) for name in node.output]

    def _values(self, node: onnx.NodeProto, scope: _Scope, made: list[Tensor]) -> list[Any]:
        """Return the outputs' values, or nothing if they are large or cannot be known."""
        if any(math.prod(tensor.sizes or ()) > SMALL for tensor in made):
            return []
        feed = {name: tensor.values for name, tensor in scope.items()}
        if node.op_type in ("Shape", "Size") and (sizes := scope[node.input[0]].sizes) is not None:
            feed = {node.input[0]: np.broadcast_to(np.False_, sizes)}  # Which takes no memory.
        if any(values is None for values in feed.values()) or any(branches(node)):
            return []
        # The reference implementation lacks some operators. Then the values stay unknown.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            if (key := node.SerializeToString()) not in self._evaluators:
                model = self._alone(node, dict.fromkeys(scope, Tensor()))
                self._evaluators[key] = onnx.reference.ReferenceEvaluator(model)
            types = (onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype) for tensor in made)
            results = zip(self._evaluators[key].run(None, feed), types, strict=True)
            return [np.asarray(values).astype(kind) for values, kind in results]
        return []


def _as_onnx_wants(node: onnx.NodeProto, scope: _Scope) -> Iterator[tuple[str, Tensor]]:
    """Yield the inputs that TensorRT takes as they are, and ONNX's inference only when changed."""
    for index, name in enumerate(node.input):
        tensor = scope.get(name, Tensor())
        shape, values = tensor.shape or (), tensor.values
        if node.op_type == "STFT" and index == 0 and len(shape) == 2:  # As PyTorch exports it.
            yield name, Tensor(tensor.dtype, (*shape, 1))
        elif node.op_type == "Range" and shape == (1,):
            yield name, Tensor(tensor.dtype, (), None if values is None else values.reshape(()))
        elif index in _TAKE_INT32.get(node.op_type, ()) and values is not None:
            yield name, Tensor(onnx.TensorProto.INT64, tensor.shape, values.astype(np.int64))


def _scaled(inputs: list[Tensor]) -> tuple[int, ...] | None:
    """TensorRT multiplies sizes by scales in FP32. ONNX's inference makes 640 * 0.7 into 447."""
    sizes, scales = inputs[0].sizes, inputs[-1].values
    if sizes is None or scales is None or scales.dtype != np.float32 or len(scales) != len(sizes):
        return None
    return tuple(int(size) for size in np.array(sizes, np.float32) * scales)


def _constant(tensor: onnx.TensorProto) -> Tensor:
    values = onnx.numpy_helper.to_array(tensor) if math.prod(tensor.dims) <= SMALL else None
    return Tensor(tensor.data_type, tuple(tensor.dims), values)


def _without_names(tensor: Tensor) -> Tensor:
    """Inference makes up a name for each size that it does not know."""
    sizes = (size if isinstance(size, int) else None for size in tensor.shape or ())
    return Tensor(tensor.dtype, None if tensor.shape is None else tuple(sizes))


def _merged(few: Tensor, many: Tensor) -> Tensor:
    if few.shape is None or many.shape is None or len(few.shape) != len(many.shape):
        return Tensor(few.dtype or many.dtype, after_data=True)
    pairs = zip(few.shape, many.shape, strict=True)
    shape = tuple(None if None in (a, b) else a if a == b else -1 for a, b in pairs)
    return replace(few, shape=shape)
