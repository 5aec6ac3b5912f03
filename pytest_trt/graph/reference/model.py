"""An ONNX model that gives its exact outputs, and their envelopes in any precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import onnx
from msgspec.structs import replace

from pytest_trt.facts.base import RunError, UnsupportedError
from pytest_trt.facts.expectations import Detections, OutputSettings
from pytest_trt.facts.precision import Rounding, coarsest
from pytest_trt.facts.text import names
from pytest_trt.files.arrays import Arrays, Envelopes, Expected, digest, portable
from pytest_trt.graph.bindings.model import all_nodes
from pytest_trt.graph.reference import flow, rounding
from pytest_trt.graph.reference.exact import load_sorted, make_exact, precisions_in
from pytest_trt.graph.reference.onnx_runtime import OnnxSession
from pytest_trt.rules.tolerance import envelopes
from pytest_trt.rules.tolerance.detections import after_nms, after_top_k, find_detections

DRAWS = 8
GAIN = 6  # What rounding errors are multiplied by, to find the decisions that they could flip.
_MANY = 64  # Two runs say too little about the rounding of fewer elements.
_RANDOM = {
    *("Bernoulli", "Dropout", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
}


class CpuModel:
    """With `tensors`, the model ends at those, and gives them in place of its outputs."""

    def __init__(self, path: Path, tensors: Sequence[str]) -> None:
        self._folder = path.parent
        self._model = load_sorted(path)
        self._precisions = precisions_in(self._model)
        as_numpy = onnx.helper.tensor_dtype_to_np_dtype
        self._given = {
            v.name: as_numpy(v.type.tensor_type.elem_type) for v in self._model.graph.input
        }
        make_exact(self._model)
        if tensors:
            flow.end_at(self._model, tensors)
        self._taken = {
            v.name: as_numpy(v.type.tensor_type.elem_type) for v in self._model.graph.input
        }
        operators = {node.op_type for node in all_nodes(self._model.graph)}
        self._random = ", ".join(sorted(operators & _RANDOM))
        self._rounding: tuple[Rounding, OnnxSession] | None = None

    def exact(self, inputs: Arrays) -> Expected:
        outputs = self._session.run(feed := self._feed(inputs))
        if self._random and digest(outputs) != digest(self._session.run(feed)):
            raise UnsupportedError(f"It gives other outputs in each run, because of {self._random}")
        return Expected(outputs, precision=coarsest(self._precisions))

    def measure(
        self, inputs: Arrays, how: Rounding, settings: Mapping[str, OutputSettings]
    ) -> Envelopes:
        if "BF16" in self._precisions and how.precision not in ("FP32", "FP16"):
            how = replace(how, bfloat=True)
        controls = partial(rounding.controls, truncating=how.truncating)
        feed, session = self._feed(inputs), self._rounding_session(how)
        exact = self._session.run(feed)
        detections = find_detections(exact, settings, self._selections(exact))
        if how.quick:
            sizes = (each.size for each in exact.values() if each.dtype.kind == "f")
            draws = range(2 if all(size >= _MANY for size in sizes) else DRAWS // 2)
            few = (session.run(feed | controls(DRAWS + draw, 1)) for draw in draws)
            return envelopes.sketch(exact, few, how, detections, self._decided)
        decides = not self._decided.isdisjoint(exact)
        rounded = (session.run(feed | controls(draw, 1)) for draw in range(DRAWS))
        # With its errors reversed too, each way of rounding meets both sides of a tie.
        ways = [(d, gain) for d in range(DRAWS // 2) for gain in (GAIN, -GAIN)] if decides else []
        exaggerated = (session.run(feed | controls(*way)) for way in ways)
        return envelopes.measure(exact, rounded, exaggerated, how, detections)

    @cached_property
    def _session(self) -> OnnxSession:
        return OnnxSession(self._model.SerializeToString(), self._folder)

    @cached_property
    def _types(self) -> dict[str, int]:
        return flow.element_types(self._model)

    @cached_property
    def _decided(self) -> set[str]:
        return flow.decided(self._model.graph, self._types)

    def _rounding_session(self, how: Rounding) -> OnnxSession:
        how = replace(how, quick=False)
        if self._rounding is None or self._rounding[0] != how:
            self._rounding, model = None, onnx.ModelProto()
            model.CopyFrom(self._model)
            rounding.add_rounding(model, self._types, how)
            session = OnnxSession(model.SerializeToString(), self._folder)
            self._rounding = how, session
        return self._rounding[1]

    def _feed(self, inputs: Arrays) -> Arrays:
        """Return the inputs in the model's own types, which --inputIOFormats can change."""
        if absent := [name for name in self._taken if name not in inputs]:
            raise RunError(f"it needs {names(absent)}, and the engine's inputs are {names(inputs)}")
        return {
            name: portable(inputs[name]).astype(self._given[name]).astype(dtype)
            for name, dtype in self._taken.items()
        }

    def _selections(self, outputs: Arrays) -> dict[str, Detections]:
        """Return the detections that the graph's NonMaxSuppression and TopK nodes select."""
        graph, found = self._model.graph, dict[str, Detections]()

        def following(tensors: Sequence[str]) -> list[str]:
            reached = flow.downstream(graph, tensors)
            return [name for name in outputs if name in reached]

        for node in reversed(list(all_nodes(graph))):
            if node.op_type == "NonMaxSuppression":
                found = after_nms(outputs, following(node.output)) | found
            elif node.op_type == "TopK":
                selected, gathered = following(node.output), following(node.output[1:])
                found = after_top_k(outputs, selected, gathered) | found
        return found
