"""A loaded engine."""

from __future__ import annotations

import hashlib
import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, final

from pytest_trt.facts.base import RunError, Unknown
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.files.headers import read_header
from pytest_trt.files.kernel_cache import KernelCache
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
    ) -> None:
        self.path = path
        self._host = host
        self._contexts: list[Context] = []
        # Lean's Runtime segfaults when it is used without a driver, so the GPU comes first.
        cuda.activate()
        with host.log.capture() as messages:
            runtime = host.trt.Runtime(host.log.logger)
            messages.require(True, "TensorRT's runtime could not be created")
            runtime.engine_host_code_allowed = allow_host_code
            self._engine, digest = self._deserialize(runtime)
            messages.require(self._engine is not None, "TensorRT refused the plan")
        self.warnings = tuple(messages.warnings)
        self.bindings: BindingReport = bindings or read_bindings(host, self._live)
        self._kernels = KernelCache(digest, repr(cuda.find_device()), str(host.line.library))
        with host.log.capture():
            self.stripped: bool | Unknown = host.line.is_stripped(self._live)
            self.hardware_compatibility = self._live.hardware_compatibility_level.name
            self._cache = host.line.runtime_cache(
                self._live, self._kernels.read() if digest else None
            )

    def _deserialize(self, runtime: api.Runtime) -> tuple[api.ICudaEngine | None, str]:
        """Return the engine and, where kernels are cached by it, the digest of its file."""
        offset = read_header(self.path).prefix_size
        with (
            self.path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[offset:] as plan,
            ThreadPoolExecutor(1) as pool,
        ):
            hashing = pool.submit(hashlib.sha256, plan) if self._host.line.library.rtx else None
            engine = runtime.deserialize_cuda_engine(plan)
            return engine, hashing.result().hexdigest() if hashing else ""

    @property
    def _live(self) -> api.ICudaEngine:
        if self._engine is None:
            raise RunError("this engine is closed")
        return self._engine

    @property
    def raw(self) -> Any:
        return self._live

    def create_context(self, profile: int = 0) -> Context:
        """Return a new execution context. It is closed with the engine at the latest.

        >>> with engine.create_context(profile=1) as context:
        ...     outputs = context.run(images=batch)
        """
        self.bindings.for_profile(profile)
        cuda.activate()
        static = self._host.trt.ExecutionContextAllocationStrategy.__members__["STATIC"]
        with self._host.log.capture() as messages:
            raw = self._live.create_execution_context(self._cache[0] if self._cache else static)
        if raw is None or messages.errors:
            raise messages.error("the engine was deserialized, and gives no execution context")
        context = Context(self._host, raw, self.bindings)
        self._contexts = [*(other for other in self._contexts if not other.closed), context]
        context.select_profile(profile)
        return context

    def tactics(self) -> TacticRecord:
        """Return each layer's tactic. Without DETAILED profiling verbosity, all are unknown."""
        information = self._host.line.layer_information(self._live)
        return parse(information.encode(), "TensorRT's layer information")

    def save_kernels(self) -> None:
        """Keep what RTX has compiled so far, for the next run."""
        if self._cache is not None and cuda.is_usable():
            with self._host.log.capture():
                data = self._host.line.serialize_runtime_cache(self._cache[1])
            if data:
                self._kernels.write(data)

    def close(self) -> None:
        """Release the engine and its contexts. A `raw` that you still hold keeps its part."""
        while self._contexts:
            self._contexts.pop().close()
        self.save_kernels()
        self._cache = None
        self._engine = None

    def __repr__(self) -> str:
        return f"<Engine {self.path.name}: {self.bindings.contract}>"
