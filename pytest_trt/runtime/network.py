"""Read from a network, with no GPU, the bindings that its engine will have.

An engine knows more than its network: it has folded the profiles into its shapes. The same is done
here, so that both give one snapshot. What only the builder could settle is left unknown.
"""

from __future__ import annotations

import itertools

from pytest_trt.facts.base import UNKNOWN, Unknown
from pytest_trt.facts.bindings import BindingReport, Layout, TensorBinding
from pytest_trt.facts.build import BadPoint
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Mode, Range, Shape
from pytest_trt.facts.text import quote
from pytest_trt.runtime import api
from pytest_trt.runtime.build_profiles import complete, engine_shape
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.network_shapes import NetworkShapes


def inputs_of(network: api.INetworkDefinition) -> list[api.ITensor]:
    return [network.get_input(index) for index in range(network.num_inputs)]


def outputs_of(network: api.INetworkDefinition) -> list[api.ITensor]:
    return [network.get_output(index) for index in range(network.num_outputs)]


def read_network(
    host: Host, network: api.INetworkDefinition, given: tuple[dict[str, Range], ...]
) -> tuple[BindingReport, tuple[BadPoint, ...]]:
    """Return the bindings, and the points of the profiles that the graph cannot take.

    This alters the network, which cannot be built afterwards.
    """
    inputs, outputs = inputs_of(network), outputs_of(network)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    profiles = [complete(inputs, each) for each in given or ({},)]
    shape_tensors = {tensor.name for tensor in inputs + outputs if tensor.is_shape_tensor}
    aliases = {
        layer.get_output(0).name: cache.name
        for layer in layers
        if layer.type.name == "KV_CACHE_UPDATE" and (cache := layer.get_input(0)) is not None
    }
    shapes: dict[str, Shape] = {tensor.name: engine_shape(tensor, profiles) for tensor in inputs}
    with host.log.capture():
        found, bad_points = _output_shapes(host, network, shapes, shape_tensors, profiles)
    shapes |= found
    tensors: list[TensorBinding] = []
    groups: dict[Mode, list[api.ITensor]] = {"INPUT": inputs, "OUTPUT": outputs}
    for mode, group in groups.items():
        for tensor in group:
            binding = TensorBinding.predicted(
                index=len(tensors),
                name=tensor.name,
                mode=mode,
                dtype=tensor.dtype.name,
                shape=shapes[tensor.name],
                profiles=tuple(profile[tensor.name] for profile in profiles),
                layout=_layout(host, tensor),
                is_shape_tensor=tensor.name in shape_tensors,
                aliased_input=aliases.get(tensor.name),
            )
            tensors.append(binding)
    report = BindingReport(
        engine_name=network.name,
        profile_index=0,
        tensors=tuple(tensors),
        profile_count=len(profiles),
        source="network",
        line=str(host.release.library),
        diagnostics=tuple(
            f"{quote(tensor.name)}: only the engine can tell {what}"
            for tensor in tensors
            for what, unknown in (
                ("whether it declares a constant size as fixed", UNKNOWN in tensor.shape),
                ("its layout", tensor.vectorized_dim is UNKNOWN),
            )
            if unknown
        ),
    )
    return report, bad_points


def _layout(host: Host, tensor: api.ITensor) -> Layout:
    formats = host.trt.TensorFormat.__members__
    allowed = [
        name for name, member in formats.items() if tensor.allowed_formats >> int(member) & 1
    ]
    if len(allowed) == len(formats):  # Nobody has chosen, and then an input or output is linear.
        allowed = ["LINEAR"]
    return Layout.of(allowed[0] if len(allowed) == 1 else UNKNOWN.value)


def _output_shapes(
    host: Host,
    network: api.INetworkDefinition,
    input_shapes: dict[str, Shape],
    shape_tensors: set[str],
    profiles: list[dict[str, Range]],
) -> tuple[dict[str, Shape], tuple[BadPoint, ...]]:
    """Return the output shapes, and add to `profiles` what they are at each point."""
    outputs, ask = outputs_of(network), NetworkShapes(network).at
    loose = [tuple(tensor.shape) for tensor in outputs]
    folded = {n: tuple(map(int, s)) for n, s in input_shapes.items() if n not in shape_tensors}
    declared = ask(folded) or loose
    answers, bad_points = [], []
    for (index, ranges), point in itertools.product(enumerate(profiles), POINTS):
        request = {name: allowed.at(point) for name, allowed in ranges.items()}
        with host.log.capture() as messages:
            answers.append(ask(request))
        if answers[-1] is None:
            bad_points.append(BadPoint(index, point, request, tuple(messages.errors[:1])))
    seen = [answer for answer in answers if answer is not None]

    shapes: dict[str, Shape] = {}
    for index, tensor in enumerate(outputs):
        shapes[tensor.name] = tuple(
            _settled(size, {answer[index][axis] for answer in seen})
            for axis, size in enumerate(declared[index])
        )
        at_points = [(answer or declared)[index] for answer in answers]
        for number, profile in enumerate(profiles):
            profile[tensor.name] = Range(*at_points[3 * number : 3 * number + 3])
    return shapes, tuple(bad_points)


def _settled(declared: int, seen: set[int]) -> int | Unknown:
    """Return the size that the engine will declare, given those that the points have shown."""
    if declared != DYNAMIC:
        return declared
    # One size at every point: the builder may or may not prove that it holds in between.
    return DYNAMIC if len(seen) != 1 or DYNAMIC in seen else UNKNOWN
