"""The precision of an engine on each side of an upgrade, and whether the new one has lost it.

TensorRT-RTX fuses a model into a few layers, and its inspector tells only the types between them.
So the verdict on a strongly typed build rests on the model's own types, which decide.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from msgspec.structs import replace

from pytest_trt.facts.build import PRECISION_FLAGS, BuildOptions, IOFormat
from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.facts.snapshot import BuilderSettings
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.graph.bindings.model import all_nodes, branches, load
from pytest_trt.rules.build_settings import asked_in, built_into

BITS: dict[Precision, int] = {
    **{"FP32": 32, "FP16": 16, "BF16": 16},
    **{"FP8": 8, "INT8": 8, "FP4": 4, "INT4": 4},
}
# By TensorProto.DataType.
_FLOATS: dict[int, Precision] = {1: "FP32", 11: "FP32", 10: "FP16", 16: "BF16"}
_QUANTIZED: dict[int, Precision] = {2: "INT8", 3: "INT8", 17: "FP8", 22: "INT4", 23: "FP4"}
_HEAVY = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "Attention", "LSTM", "GRU", "RNN")
_NO_WORK = ("Cast", "CastLike", "Constant", "Identity", "Shape")

Mix = Mapping[Precision, int]


def types_in(path: Path) -> Mix:
    """Return how many of a model's convolutions and matrix products read each type.

    In a model with none, all nodes that compute count.
    """
    model = load(path, None)
    graph = onnx.shape_inference.infer_shapes(model.proto).graph
    nodes = list(all_nodes(graph))
    codes = {name: tensor.dtype for name, tensor in model.declared.items()}
    for each in (graph, *(branch for node in nodes for branch in branches(node))):
        values = (*each.input, *each.value_info, *each.output)
        codes |= {v.name: code for v in values if (code := v.type.tensor_type.elem_type)}
        codes |= {tensor.name: tensor.data_type for tensor in each.initializer}
    types = {name: _FLOATS[code] for name, code in codes.items() if code in _FLOATS}
    for node in (node for node in nodes if node.op_type.endswith("DequantizeLinear")):
        usual: Precision = "FP8" if "FP8" in node.op_type else "INT8"
        types[node.output[0]] = _QUANTIZED.get(codes.get(node.input[0], 0), usual)
    heavy = [node for node in nodes if node.op_type in _HEAVY]
    counted = heavy or [node for node in nodes if node.op_type not in _NO_WORK]
    return Counter(filter(None, (coarsest(map(types.get, node.input)) for node in counted)))


def strongly_typed(options: BuildOptions) -> BuildOptions:
    """Return the options without those that only a weakly typed build uses."""

    def untyped(formats: Iterable[IOFormat]) -> tuple[IOFormat, ...]:
        return tuple(replace(each, dtype=None) for each in formats)

    return replace(
        options,
        best=False,
        flags={name: on for name, on in options.flags.items() if name not in PRECISION_FLAGS},
        layer_precisions={},
        layer_output_types={},
        calibration_cache=None,
        calibration_profile=None,
        input_formats=untyped(options.input_formats),
        output_formats=untyped(options.output_formats),
    )


@dataclass(frozen=True)
class Typing:
    """What tells one engine's precision. `layers` are the inspector's, and `nodes` its model's."""

    is_strong: bool
    asked: Sequence[Precision] = ()  # By the builder's flags, or in the settings.
    nodes: Mix | None = None
    layers: Mix | None = None
    has_half: bool = False  # Whether the model has weights or scales of 16 bits.
    has_scales: bool = False  # Whether it has Q/DQ nodes.

    @classmethod
    def of(
        cls, settings: BuilderSettings | None, onnx: Path | None, is_strong: bool, layers: Mix
    ) -> Typing:
        is_strong = is_strong or "network" in (settings or {})
        asked = () if is_strong else asked_in(settings)
        if onnx is None:
            return cls(is_strong, asked, None, layers)
        own = built_into(read_graph(onnx))
        return cls(is_strong, asked, types_in(onnx), layers, bool(own - {"INT8"}), "INT8" in own)

    @property
    def precision(self) -> Precision | None:
        """The narrowest type that it computes in, if that is known."""
        if self.is_strong and self.nodes is not None:
            return coarsest(self.nodes) or "FP32"
        if (seen := coarsest(self.layers or ())) not in (None, "FP32"):
            return seen
        quantized = (each for each in self.nodes or () if BITS[each] < 16)
        # A fused layer may hide any type. A weakly typed build has a flag for each that it uses.
        is_known = not self.is_strong and (self.nodes is not None or self.layers)
        return coarsest((*self.asked[:1], *quantized)) or ("FP32" if is_known else None)

    def share(self, bits: int) -> float | None:
        """Return how much of the work is in types of at most so many bits, if that is known."""
        mix = self.nodes if self.is_strong else self.layers
        narrow = sum(number for each, number in (mix or {}).items() if BITS[each] <= bits)
        return narrow / sum(mix.values()) if mix else None


def lost_precision(today: Typing, new: Typing) -> tuple[Precision, str] | None:
    """Return a type that the new engine has lost, wholly or for the most part, and say how."""
    was, now = today.precision, new.precision
    if was is None or now is None or was == "FP32":
        return None
    # With Q/DQ nodes, those decide what is quantized, and no flag adds to them.
    keeps_scales = BITS[was] < 16 and today.has_scales and new.has_scales
    keeps_scales &= today.nodes == new.nodes
    if keeps_scales:
        now = was
    if BITS[now] > BITS[was]:
        return was, f"Today's engine is {was}, and the new one is {now}."
    if not new.is_strong or new.nodes is None:
        return None
    halves = [each for each in today.asked if BITS[each] == 16]
    if BITS[now] < 16 and halves and not new.has_half:
        return halves[0], f"What is not {now} is {halves[0]} today, and FP32 in the new engine."
    had, has = today.share(BITS[was]), new.share(BITS[was]) or 0
    if had is None:  # A flag for 16 bits reaches about all of a model.
        had = float(was in halves)
    if has < had / 2 and not keeps_scales:
        return was, f"Today's engine is {was}, and so are only {has:.0%} of the new one's nodes."
    return None
