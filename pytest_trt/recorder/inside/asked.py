"""What a script has asked of a builder's config and of a network."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# The properties of an IBuilderConfig, and their names in BuildOptions.
_PROPERTIES = {
    "avg_timing_iterations": "average_timing_iterations",
    "builder_optimization_level": "optimization_level",
    "DLA_core": "dla_core",
    "max_num_tactics": "max_tactics",
    **{
        name: name
        for name in (
            *("default_device_type", "engine_capability", "hardware_compatibility_level"),
            *("l2_limit_for_tiling", "max_aux_streams", "profiling_verbosity"),
            *("runtime_platform", "tiling_optimization_level", "plugins_to_serialize"),
        )
    },
}
# TensorRT 8 has two names for each of these.
_NEWER = {
    "engine_capability": {
        "DEFAULT": "STANDARD",
        "SAFE_GPU": "SAFETY",
        "SAFE_DLA": "DLA_STANDALONE",
    },
    "profiling_verbosity": {"DEFAULT": "LAYER_NAMES_ONLY", "VERBOSE": "DETAILED"},
}


@dataclass
class AskedOfConfig:
    """Values are noted when they are set, since some of a config's defaults come from the GPU."""

    usual_sources: int
    fields: dict[str, Any] = field(default_factory=dict)
    pools: dict[str, int] = field(default_factory=dict)
    features: dict[str, bool] = field(default_factory=dict)
    profiles: list[Any] = field(default_factory=list)
    calibrator: str = ""

    def set(self, name: str, value: Any) -> None:
        if name == "max_workspace_size":
            self.pools["WORKSPACE"] = int(value)
        elif name == "int8_calibrator":
            kinds = (kind.__name__ for kind in type(value).__mro__)
            self.calibrator = next((kind for kind in kinds if kind.startswith("IInt8")), "")
        elif name == "plugins_to_serialize":
            self.fields[name] = list(value)
        elif hasattr(value, "__members__") and name in _PROPERTIES:
            self.fields[_PROPERTIES[name]] = _NEWER.get(name, {}).get(value.name, value.name)
        elif name in _PROPERTIES:
            self.fields[_PROPERTIES[name]] = int(value)

    def options(self, trt: Any, config: Any) -> dict[str, Any]:
        flags = {n: bool(config.get_flag(flag)) for n, flag in trt.BuilderFlag.__members__.items()}
        sources = config.get_tactic_sources()
        return {
            **self.fields,
            "flags": {
                n: on for n, on in flags.items() if on != (n == "TF32") and n != "WEIGHTLESS"
            },
            "memory_pools": self.pools,
            "preview_features": self.features,
            "tactic_sources": {
                name: bool(sources >> int(source) & 1)
                for name, source in trt.TacticSource.__members__.items()
                if (sources ^ self.usual_sources) >> int(source) & 1
            },
        }


@dataclass
class AskedOfNetwork:
    strongly_typed: bool
    onnx: dict[str, Any] | None = None
    parsed: dict[str, Any] | None = None  # The `outline` that the parser left.
    precisions: dict[str, str] = field(default_factory=dict)
    output_types: dict[str, dict[int, str]] = field(default_factory=dict)

    def options(self) -> dict[str, Any]:
        types = {layer: [t[i] for i in sorted(t)] for layer, t in self.output_types.items()}
        return {
            "strongly_typed": self.strongly_typed,
            "layer_precisions": self.precisions,
            "layer_output_types": types,
        }


def outline(trt: Any, network: Any) -> dict[str, Any]:
    """Return enough of a network to tell what a script changes after the parser."""

    def described(tensor: Any) -> dict[str, Any]:
        formats, mask = trt.TensorFormat.__members__, tensor.allowed_formats
        return {
            "name": tensor.name,
            "dtype": tensor.dtype.name,
            "shape": list(tensor.shape) if tensor.is_network_input else [],
            "formats": [name for name, each in formats.items() if mask >> int(each) & 1],
        }

    return {
        "layers": network.num_layers,
        "inputs": [described(network.get_input(i)) for i in range(network.num_inputs)],
        "outputs": [described(network.get_output(i)) for i in range(network.num_outputs)],
    }


def is_as_parsed(parsed: dict[str, Any], now: dict[str, Any]) -> bool:
    """Return whether a network is still its ONNX model. Types and formats are build options."""

    def names(network: dict[str, Any]) -> object:
        return network["layers"], [[t["name"] for t in network[k]] for k in ("inputs", "outputs")]

    def fixes_only(was: list[int], shape: list[int]) -> bool:
        return len(was) == len(shape) and all(size in (-1, shape[i]) for i, size in enumerate(was))

    return names(parsed) == names(now) and all(
        fixes_only(was["shape"], now["inputs"][i]["shape"])
        for i, was in enumerate(parsed["inputs"])
    )
