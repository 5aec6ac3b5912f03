"""Ask a network for its outputs' shapes at given inputs. That needs no GPU and no build."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pytest_trt.facts.bindings import Resolved, first_taken
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.snapshot import Request, Shapes
from pytest_trt.runtime import api
from pytest_trt.runtime.dtypes import Array, numpy_dtype
from pytest_trt.runtime.host import Host


class NetworkShapes:
    """Asking alters the network, which cannot be built afterwards."""

    def __init__(self, network: api.INetworkDefinition) -> None:
        self._network = network
        self._inputs = [network.get_input(index) for index in range(network.num_inputs)]
        self.outputs = [network.get_output(index) for index in range(network.num_outputs)]
        self._shape_tensors = {tensor.name for tensor in self._inputs if tensor.is_shape_tensor}
        self._constants: list[Array] = []  # TensorRT does not copy weights.
        # The layers that read each shape tensor, and at which of their inputs.
        self._readers: dict[str, list[tuple[api.ILayer, int]]] = defaultdict(list)
        for layer in map(
            network.get_layer, range(network.num_layers) if self._shape_tensors else ()
        ):
            for slot in range(layer.num_inputs):
                source = layer.get_input(slot)
                if source is not None and source.name in self._shape_tensors:
                    self._readers[source.name].append((layer, slot))

    def at(self, sizes: Request) -> list[tuple[int, ...]] | None:
        """Return each output's shape, or None if the graph cannot take the request."""
        for tensor in self._inputs:
            if tensor.name not in self._shape_tensors:
                tensor.shape = tuple(sizes[tensor.name])
            elif tensor.name in sizes:
                values = np.array(sizes[tensor.name], numpy_dtype(tensor.dtype.name))
                self._constants.append(values)
                constant = self._network.add_constant(tensor.shape, values).get_output(0)
                for layer, slot in self._readers[tensor.name]:
                    layer.set_input(slot, constant)
        try:
            return [tuple(tensor.shape) for tensor in self.outputs]
        except (ValueError, RuntimeError):  # Some releases return a Dims of negative length.
            return None


def follow(
    host: Host, onnx: Path, options: BuildOptions, choices: Sequence[Sequence[Shapes]]
) -> list[Resolved]:
    """Return the outputs for each list of requests, at the first one that the network takes."""
    builder = host.create_builder()
    with host.log.capture() as messages:
        network = builder.create_network(host.release.network_flags(options))
        parser = host.trt.OnnxParser(network, host.log.logger)
        if not parser.parse_from_file(str(onnx)):
            raise messages.error("TensorRT cannot parse the model")
        shapes = NetworkShapes(network)

    def resolve(request: Shapes) -> Resolved:
        with host.log.capture() as messages:
            found = shapes.at(request)
        if found is None:
            return Resolved(False, {}, tuple(messages.errors[:1]))
        return Resolved(True, {t.name: s for t, s in zip(shapes.outputs, found, strict=True)})

    return [first_taken(map(resolve, requests)) for requests in choices]
