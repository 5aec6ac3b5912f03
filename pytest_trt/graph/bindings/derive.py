"""The bindings that an engine will have, from its graph and build options alone.

What only the builder could settle is left unknown.
"""

from __future__ import annotations

from pathlib import Path

from pytest_trt.facts.base import RunError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.build import BuildOptions, Derived
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.graph.bindings.inputs import inputs_of, profiles_of
from pytest_trt.graph.bindings.model import load, title
from pytest_trt.graph.bindings.outputs import Outputs
from pytest_trt.graph.bindings.plugins import looks_like_a_plugin
from pytest_trt.graph.bindings.types import Types, layout
from pytest_trt.runtime import build_profiles
from pytest_trt.runtime.weights import nan_weights, require_external_data

MAX_SCANNED_BYTES = 1 << 30  # Larger weights are not searched for NaN.


def derive(path: Path, options: BuildOptions, major: int | None, *, has_plugins: bool) -> Derived:
    """`major` is the target's TensorRT. With `has_plugins`, any unknown node may be one."""
    types = Types(options, major)
    require_external_data(path)
    model = load(path, major)
    for node in (n for n in model.plugins if not has_plugins and not looks_like_a_plugin(n)):
        remedy = "Export the model without it, or name its plugin library in the model's `plugins`."
        raise RunError(f"{title(node)} is no operator of ONNX, and no plugin", remedy=remedy)
    inputs = inputs_of(model)
    profiles = profiles_of(model, inputs, options)
    outputs = Outputs(model, inputs, profiles)
    tensors: list[TensorBinding] = []
    for tensor, asked in zip(inputs, options.formats_of("INPUT", len(inputs)), strict=True):
        name, code = tensor.name, tensor.declared.dtype
        binding = TensorBinding.predicted(
            index=len(tensors),
            name=model.name_in_engine(name),
            mode="INPUT",
            dtype=types.dtype(name, code, code, asked),
            shape=build_profiles.engine_shape(tensor, profiles),
            profiles=tuple(profile[name] for profile in profiles),
            layout=layout(asked),
            is_shape_tensor=tensor.is_shape_tensor,
        )
        tensors.append(binding)
    wanted = options.formats_of("OUTPUT", len(model.outputs))
    updates = (node for node in model.proto.graph.node if node.op_type == "TensorScatter")
    aliases = {output: node.input[0] for node in updates for output in node.output}
    for name, asked in zip(model.outputs, wanted, strict=True):
        shape, ranges = outputs.shapes(name)
        binding = TensorBinding.predicted(
            index=len(tensors),
            name=name,
            mode="OUTPUT",
            dtype=types.dtype(name, outputs.dtype(name), model.declared[name].dtype, asked),
            shape=shape,
            profiles=ranges,
            layout=layout(asked),
            aliased_input=aliases.get(name),
        )
        tensors.append(binding)
    line = "TensorRT-RTX" if major == 1 else f"TensorRT {major or '10 or later'}"
    name = model.proto.graph.name
    report = BindingReport(name, 0, tuple(tensors), None, len(profiles), "graph", f"for {line}")
    spans = (span for constant in read_graph(path).constants for span in constant.spans)
    return Derived(
        bindings=report,
        ordered=major != 8 or len(model.outputs) == 1,
        bad_points=tuple(outputs.bad_points),
        nan_weights=nan_weights(path) if sum(map(len, spans)) <= MAX_SCANNED_BYTES else None,
    )
