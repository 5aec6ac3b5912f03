"""Every difference between TensorRT 10.0 to 11.4, RTX, lean and dispatch that concerns us."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_trt.facts.base import UNKNOWN, Unknown, UsageError
from pytest_trt.facts.captured import Library
from pytest_trt.facts.requests import BuildOptions
from pytest_trt.runtime import api

FULL, RTX, LEAN, DISPATCH = "tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch"
MODULES = (FULL, RTX, LEAN, DISPATCH)


def for_plan(rtx: bool) -> tuple[str, ...]:
    """Return the modules to try for a plan. The wrong product comes last, to name the mismatch."""
    return (RTX, FULL, LEAN, DISPATCH) if rtx else (FULL, LEAN, DISPATCH, RTX)


def builders(candidates: Sequence[str], gpu: bool) -> list[str]:
    """Return the candidates that can build. Only RTX does so without a GPU."""
    return [name for name in candidates if name == RTX or (gpu and name == FULL)]


class Line:
    """One imported TensorRT."""

    def __init__(self, trt: api.Module) -> None:
        self.trt = trt
        self.library = Library(trt.__name__, trt.__version__)
        # `hasattr` misleads here: lean has methods whose return types it does not bind.
        self._runtime_only = trt.__name__ in (LEAN, DISPATCH)
        self._weakly_typed = trt.__name__ == FULL and trt.__version__.startswith("10.")

    def load_stock_plugins(self, logger: object) -> bool:
        return self._runtime_only or self.trt.init_libnvinfer_plugins(logger, "")

    def format_name(self, engine: api.ICudaEngine, name: str, profile: int) -> str:
        if not self._runtime_only:
            return engine.get_tensor_format(name, profile).name
        # As in "Row major linear FP32 format (kLINEAR)".
        match = re.search(r"\(k([A-Z][A-Z0-9_]*)\)", engine.get_tensor_format_desc(name, profile))
        return match[1] if match else UNKNOWN.value

    def aliased_input(self, engine: api.ICudaEngine, output: str) -> str | None:
        if not hasattr(engine, "get_aliased_input_tensor"):  # Nor can such a release alias.
            return None
        return engine.get_aliased_input_tensor(output) or None

    def is_stripped(self, engine: api.ICudaEngine) -> bool | Unknown:
        if hasattr(engine, "get_engine_stat"):
            stat = self.trt.EngineStat.__members__["STRIPPED_WEIGHTS_SIZE"]
            return engine.get_engine_stat(stat) > 0
        return UNKNOWN if engine.refittable else False  # Only refittable weights are stripped.

    def runtime_cache(
        self, engine: api.ICudaEngine, stored: bytes | None
    ) -> tuple[api.IRuntimeConfig, api.IRuntimeCache] | None:
        """Return a config for new contexts, and its cache of the kernels that RTX compiles."""
        config = engine.create_runtime_config() if self.library.rtx else None
        cache = None if config is None else config.create_runtime_cache()
        if config is None or cache is None:
            return None
        if stored is not None and not cache.deserialize(stored):
            return self.runtime_cache(engine, None)
        return (config, cache) if config.set_runtime_cache(cache) else None

    def serialize_runtime_cache(self, cache: api.IRuntimeCache) -> bytes | None:
        blob = cache.serialize()
        return None if blob is None else bytes(blob)

    def has_runtime_config(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.11."""
        return context.get_runtime_config() is not None

    def debugs_unfused_tensors(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.12."""
        return context.unfused_tensors_debug_state

    def is_strongly_typed(self, options: BuildOptions) -> bool:
        return options.strongly_typed or not self._weakly_typed

    def network_flags(self, options: BuildOptions) -> int:
        # Enum numbers moved in TensorRT 11 and RTX 1.7, so masks are always made from names.
        flag = self.trt.NetworkDefinitionCreationFlag.__members__["STRONGLY_TYPED"]
        return self.is_strongly_typed(options) << int(flag)

    def precision_flags(self, options: BuildOptions) -> list[api.Member]:
        if options.precisions and self.is_strongly_typed(options):
            # RTX 1.4 still has these flags, and ignores them.
            raise UsageError(
                f"--{options.precisions[0].lower()} does nothing in a strongly typed build with "
                f"{self.library}: precision comes from the model's own types. Convert the ONNX "
                "model, and drop the flag."
            )
        return [self.trt.BuilderFlag.__members__[name] for name in options.precisions]

    def set_io_dtype(self, tensor: api.ITensor, dtype: str, options: BuildOptions) -> None:
        if tensor.dtype.name == dtype:
            return
        if self.is_strongly_typed(options):
            raise UsageError(
                f"{tensor.name!r} is {tensor.dtype.name} in the model, and a strongly typed build "
                f"with {self.library} cannot make it {dtype}. Change the type in the ONNX model."
            )
        tensor.dtype = self.trt.DataType.__members__[dtype]
