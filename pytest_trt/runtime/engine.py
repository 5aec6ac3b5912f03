"""A loaded engine."""

from __future__ import annotations

import contextlib
import mmap
from pathlib import Path
from typing import Any, final

from pytest_trt.facts.base import RunError, Unknown
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built
from pytest_trt.facts.precision import LayerPrecisions
from pytest_trt.facts.requests import Kernels, check_kernels
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.files.engine_cache import file_digest
from pytest_trt.files.headers import read_header
from pytest_trt.files.kernel_cache import KernelCache
from pytest_trt.files.layers import read_precisions
from pytest_trt.files.tactics import parse
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.bindings import read_bindings
from pytest_trt.runtime.context import Context
from pytest_trt.runtime.host import Host

__tracebackhide__ = True


@final
class Engine:
    """A deserialized plan. `raw` is TensorRT's own ICudaEngine."""

    def __init__(
        self,
        host: Host,
        path: Path,
        *,
        allow_host_code: bool = False,
        bindings: BindingReport | None = None,
        own_kernels: bool = False,
    ) -> None:
        self.path = path
        self.host = host
        self.allow_host_code = allow_host_code
        self.built: Built | None = None  # Known where we have built it.
        self.resources = contextlib.ExitStack()  # Released after the engine.
        self._contexts: list[Context] = []
        self._configs: dict[Kernels, api.IRuntimeConfig_rtx | None] = {}
        # Lean's Runtime segfaults when it is used without a driver, so the GPU comes first.
        cuda.activate()
        with host.log.capture() as messages:
            runtime = host.trt.Runtime(host.log.logger)
            messages.require(True, "TensorRT's runtime could not be created")
            runtime.engine_host_code_allowed = allow_host_code
            self._engine = self._deserialize(runtime)
            messages.require(self._engine is not None, "TensorRT refused the plan")
        self.warnings = tuple(messages.warnings)
        self.bindings: BindingReport = bindings or read_bindings(host, self._live)
        # RTX finds a kernel by what it computes, so a retrained model can use its forerunner's.
        # It also loads all that a cache holds, which a measurement must not be charged for.
        rtx = host.line.library.rtx
        kin = repr([(t.dtype, t.profiles) for t in self.bindings.inputs])
        key = file_digest(path) if rtx and own_kernels else kin
        self._kernels = KernelCache(key, repr(cuda.find_device()), str(host.line.library))
        with host.log.capture():
            self.stripped: bool | Unknown = host.line.is_stripped(self._live)
            self.hardware_compatibility = self._live.hardware_compatibility_level.name
            self._cache = host.line.runtime_cache(self._live, self._kernels.read() if rtx else None)

    def _deserialize(self, runtime: api.Runtime) -> api.ICudaEngine | None:
        offset = read_header(self.path).prefix_size
        with (
            self.path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[offset:] as plan,
        ):
            return runtime.deserialize_cuda_engine(plan)

    @property
    def _live(self) -> api.ICudaEngine:
        if self._engine is None:
            raise RunError("this engine is closed")
        return self._engine

    @property
    def raw(self) -> Any:
        return self._live

    def create_context(self, profile: int = 0, *, eager: bool = False) -> Context:
        """Return a new execution context. It is closed with the engine at the latest.

        With `eager`, TensorRT-RTX compiles each shape's kernels before it first runs that shape.

        >>> with engine.create_context(profile=1) as context:
        ...     outputs = context.run(images=batch)
        """
        return self.create_context_with("specialized" if eager else None, profile)

    def create_context_with(self, kernels: Kernels | None, profile: int = 0) -> Context:
        """Return a context in which TensorRT-RTX runs only "generic" or "specialized" kernels."""
        check_kernels(kernels)
        self.bindings.for_profile(profile)
        cuda.activate()
        static = self.host.trt.ExecutionContextAllocationStrategy.__members__["STATIC"]
        with self.host.log.capture() as messages:
            raw = self._live.create_execution_context(self._config(kernels) or static)
        if raw is None or messages.errors:
            raise messages.error("the engine was deserialized, and gives no execution context")
        context = Context(self, raw)
        self._contexts = [*(other for other in self._contexts if not other.closed), context]
        context.select_profile(profile)
        return context

    def _config(self, kernels: Kernels | None) -> api.IRuntimeConfig_rtx | None:
        if self._cache is None or kernels is None:
            return self._cache and self._cache[0]
        if kernels not in self._configs:
            self._configs[kernels] = self.host.line.config_for(kernels, self._live, self._cache[1])
        return self._configs[kernels]

    def reload(self) -> Engine:
        """Return another copy of this engine, loaded from its file, to be measured."""
        return Engine(
            self.host,
            self.path,
            allow_host_code=self.allow_host_code,
            bindings=self.bindings,
            own_kernels=True,
        )

    def tactics(self) -> TacticRecord:
        """Return each layer's tactic. Without DETAILED profiling verbosity, all are unknown."""
        information = self.host.line.layer_information(self._live)
        return parse(information.encode(), "TensorRT's layer information")

    def precisions(self) -> LayerPrecisions:
        """Return the mix of precisions, which is empty without DETAILED profiling verbosity."""
        return read_precisions(self.host.line.layer_information(self._live))

    def save_kernels(self) -> None:
        """Keep what RTX has compiled so far, for the next run."""
        if self._cache is not None and cuda.is_usable():
            with self.host.log.capture():
                data = self.host.line.serialize_runtime_cache(self._cache[1])
            if data:
                self._kernels.write(data)

    def close(self) -> None:
        """Release the engine and its contexts. A `raw` that you still hold keeps its part."""
        while self._contexts:
            self._contexts.pop().close()
        self.save_kernels()
        self._configs.clear()
        self._cache = None
        self._engine = None
        self.resources.close()

    def __repr__(self) -> str:
        return f"<Engine {self.path.name}: {self.bindings.contract}>"
