"""Give a stripped or refittable engine the weights of an ONNX model."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.text import count, quote
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.runtime import api
from pytest_trt.runtime.dtypes import Array
from pytest_trt.runtime.host import Host

_RULE = "refit-failed"
_NAMED = 8
# What the parser calls the weights that it computes itself, as from a BatchNormalization.
_COMPUTED = "tmp_"


def refit(host: Host, engine: api.ICudaEngine, onnx: Path) -> None:
    if not engine.refittable:
        remedy = "Build it with --refit. TensorRT-RTX needs that beside --stripWeights too."
        raise RunError("the plan is not refittable", rule=_RULE, remedy=remedy)
    try:
        offered = {constant.name for constant in read_graph(onnx).constants}
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise RunError(f"{quote(onnx.name)} cannot be read: {reason}", rule=_RULE) from None
    with host.log.capture() as messages:
        refitter = host.trt.Refitter(engine, host.log.logger)
        wanted = refitter.get_all_weights()
        # The source of the weights has to live until the refit is done.
        if parser := host.release.parser_refitter(refitter, host.log.logger):
            taken = parser.refit_from_file(str(onnx))
            messages.errors += (parser.get_error(i).desc() for i in range(parser.num_errors))
        else:
            arrays = _arrays(onnx, wanted, narrow=host.release.number < (10, 0))
            results = [refitter.set_named_weights(name, array) for name, array in arrays.items()]
            taken = all(results) and len(arrays) == len(wanted)
        done = taken and not refitter.get_missing_weights() and refitter.refit_cuda_engine()
    if not done or messages.errors:
        summary = explain(onnx.name, wanted, offered, computes=parser is not None)
        raise RunError(summary, messages.error("").log, rule=_RULE)


def explain(file: str, wanted: Sequence[str], offered: Collection[str], *, computes: bool) -> str:
    """Return why a refit has failed. A parser that `computes` makes some weights from others."""
    absent = [n for n in wanted if n not in offered and not (computes and n.startswith(_COMPUTED))]
    if not absent:
        return f"the weights in {quote(file)} do not suit the plan in their types or shapes"
    spare = sorted(set(offered) - set(wanted))
    lines = [f"{quote(file)} lacks {count(len(absent), 'weight')} of the plan's {len(wanted):,}."]
    for name in absent[:_NAMED]:
        close = difflib.get_close_matches(name, spare, n=1)
        hint = f" Is it {quote(close[0])}, which the plan does not have?" if close else ""
        lines.append(f"{quote(name)} is missing.{hint}")
    return "\n".join(lines)


def _arrays(path: Path, wanted: Collection[str], *, narrow: bool) -> dict[str, Array]:
    """Return the model's weights in the types that its parser gave them. TensorRT 8 is `narrow`."""
    try:
        import onnx
    except ImportError:
        remedy = "Install pytest-trt's extra `onnx`."
        raise RunError(
            "the installed TensorRT cannot read ONNX itself", rule=_RULE, remedy=remedy
        ) from None
    graph = onnx.load(str(path), format="protobuf").graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in (node for node in graph.node if node.op_type == "Constant"):
        tensors.update((node.output[0], each.t) for each in node.attribute if each.name == "value")
    types = {"float64": "float32"} | ({"int64": "int32"} if narrow else {})
    arrays = {name: onnx.numpy_helper.to_array(tensors[name]) for name in wanted if name in tensors}
    return {n: np.ascontiguousarray(a, types.get(a.dtype.name, a.dtype)) for n, a in arrays.items()}
