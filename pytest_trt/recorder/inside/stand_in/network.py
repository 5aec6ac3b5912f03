"""TensorRT-RTX's network and parser, with what weakly typed releases have besides."""

from __future__ import annotations

import functools
import json
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ..plugins import note_plugin
from .base import NoGpuError, Part, rtx

# What was set on RTX's layers and tensors. Those take no attributes of their own.
_KEPT: dict[tuple[Any, object], Any] = {}
_NETWORKS: list[object] = []  # If one were freed, a new tensor could take an old one's address.


class _Quiet(rtx.ILogger):  # type: ignore[misc]
    """RTX's complaints about the missing GPU are not the script's."""

    def log(self, severity: object, message: str) -> None:
        pass


@functools.lru_cache(maxsize=None)  # noqa: UP033  (Python 3.8)
def _builder() -> tuple[Any, Any]:
    logger = _Quiet()
    return rtx.Builder(logger), logger


class INetworkDefinition(Part):
    def __init__(self, flags: int) -> None:
        self._flags, self._real = flags, _builder()[0].create_network()
        self._source = self._real  # Or the model's outline, if RTX cannot parse it.
        _NETWORKS.append(self)

    has_implicit_batch_dimension = has_explicit_precision = False
    flags = property(lambda self: self._flags)

    def get_flag(self, flag: Any) -> bool:
        return bool(self._flags >> flag.value & 1)

    def __len__(self) -> int:
        return int(self._source.num_layers)

    def __getitem__(self, index: int) -> Any:
        return self._member("get_layer")(range(len(self))[index])

    def _tensors(self) -> dict[str, Any]:
        source = self._source
        inputs = map(source.get_input, range(source.num_inputs))
        outputs = map(source.get_output, range(source.num_outputs))
        return {tensor.name: tensor for tensor in (*inputs, *outputs)}

    def _member(self, name: str) -> Any:
        if hasattr(self._source, name):
            return getattr(self._source, name)
        where = "" if self._source is self._real else ", on a model that TensorRT-RTX cannot parse"
        raise NoGpuError(f"INetworkDefinition.{name}{where}")

    @classmethod
    def _missing(cls, name: str) -> Any:
        if cls._known[f"INetworkDefinition.{name}"] == "method":
            return lambda self, *arguments, **keywords: self._member(name)(*arguments, **keywords)
        return property(
            lambda self: self._member(name), lambda self, v: setattr(self._source, name, v)
        )


class OnnxParser(Part):
    def __init__(self, network: INetworkDefinition, logger: object) -> None:
        if self._trt.__version__.startswith("8.") and not network._flags & 1:
            raise ValueError("TensorRT 8 parses ONNX only into a network with EXPLICIT_BATCH.")
        self._network, self._real = network, rtx.OnnxParser(network._real, _builder()[1])
        self._flags = 0
        _NETWORKS.append(self)

    num_errors = property(lambda self: self._real.num_errors)

    def get_error(self, index: int) -> Any:
        return self._real.get_error(index)

    def clear_errors(self) -> None:
        self._real.clear_errors()

    def set_flag(self, flag: Any) -> None:
        self._flags |= 1 << flag.value

    def clear_flag(self, flag: Any) -> None:
        self._flags &= ~(1 << flag.value)

    def get_flag(self, flag: Any) -> bool:
        return bool(self._flags >> flag.value & 1)

    def set_builder_config(self, builder_config: object) -> bool:
        return True

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []

    def parse_from_file(self, model: str) -> bool:
        return bool(self._real.parse_from_file(model)) or self._outline(model)

    def parse(self, model: Any, path: str | None = None) -> bool:
        if self._real.parse(model, path):
            return True
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(model)
            return self._outline(file.name)

    def _outline(self, model: str) -> bool:
        """Go on with the graph's inputs and outputs. The model is judged after the command."""
        if not (answer := self._journal.start_tool("outline", model).communicate()[0]):
            return False
        graph, linear = json.loads(answer), 1 << int(rtx.TensorFormat.LINEAR)
        inputs, outputs = (
            [
                SimpleNamespace(
                    **{"name": name, "shape": tuple(shape), "dtype": getattr(rtx.DataType, dtype)},
                    **{"is_network_input": is_input, "is_network_output": not is_input},
                    **{"is_shape_tensor": False, "is_execution_tensor": True},
                    allowed_formats=linear,
                )
                for name, dtype, shape in graph["inputs" if is_input else "outputs"]
            ]
            for is_input in (True, False)
        )
        self._network._source = SimpleNamespace(
            **{"num_inputs": len(inputs), "get_input": inputs.__getitem__},
            **{"num_outputs": len(outputs), "get_output": outputs.__getitem__},
            **{"num_layers": graph["nodes"], "name": ""},
        )
        self._real.clear_errors()
        return True


class PluginRegistry(Part):
    """Full TensorRT has plugins that RTX lacks, so a plugin that is not found is no fault."""

    def __init__(self, *capability: object) -> None:
        self._real = rtx.get_plugin_registry()

    def load_library(self, plugin_path: str) -> object:
        return note_plugin(self._journal, plugin_path) or None

    def __getattr__(self, name: str) -> Any:
        if name in ("get_creator", "get_plugin_creator", "all_creators", "plugin_creator_list"):
            raise NoGpuError("a plugin that the script adds")
        return getattr(self._real, name)


def weaken_types() -> None:
    """Let a script set types and ranges on RTX's layers and tensors. They are kept, not applied."""
    _keep(rtx.ITensor, "dtype", rtx.ITensor.dtype.fget)
    _keep(rtx.ITensor, "dynamic_range", lambda tensor: None)
    _keep(rtx.ITensor, "location", lambda tensor: rtx.TensorLocation.DEVICE)
    _keep(rtx.ITensor, "broadcast_across_batch", lambda tensor: False)
    _keep(rtx.ILayer, "precision", lambda layer: rtx.float32)
    rtx.ITensor.set_dynamic_range = lambda tensor, min, max: True
    rtx.ITensor.reset_dynamic_range = lambda tensor: None
    rtx.ILayer.precision_is_set = property(lambda layer: (layer, "precision") in _KEPT)
    rtx.ILayer.reset_precision = lambda layer: _KEPT.pop((layer, "precision"), None)
    rtx.ILayer.set_output_type = lambda layer, index, dtype: _KEPT.update({(layer, index): dtype})
    rtx.ILayer.output_type_is_set = lambda layer, index: (layer, index) in _KEPT
    rtx.ILayer.reset_output_type = lambda layer, index: _KEPT.pop((layer, index), None)


def _keep(kind: type, name: str, usual: Callable[[Any], object]) -> None:
    def get(instance: object) -> object:
        return _KEPT[instance, name] if (instance, name) in _KEPT else usual(instance)

    setattr(kind, name, property(get, lambda instance, v: _KEPT.update({(instance, name): v})))
