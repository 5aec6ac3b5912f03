"""A loaded engine."""

from __future__ import annotations

import contextlib
import mmap
from pathlib import Path
from typing import Any, final

from pytest_trt.facts.base import RunError, TrtError, Unknown
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built
from pytest_trt.facts.precision import LayerPrecisions
from pytest_trt.facts.requests import Kernels, check_kernels
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import file_digest
from pytest_trt.files.tactics import parse
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.bindings import read_bindings
from pytest_trt.runtime.context import ExecutionContext
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.kernels import CompiledKernels
from pytest_trt.runtime.layers import read_precisions
from pytest_trt.runtime.output_shapes import with_output_shapes, with_request

__tracebackhide__ = True

_NEEDS_SHAPES = "N/A due to dynamic shapes"


@final
class Context(ExecutionContext):
    """An execution context of `engine`. `raw` is TensorRT's own IExecutionContext."""

    def __init__(self, engine: Engine, raw: api.IExecutionContext) -> None:
        super().__init__(engine.host, engine.bindings, raw)
        self.engine = engine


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
        stored_kernels: bool = True,
        refit: str | None = None,
        embedded: tuple[str, ...] = (),  # The plugin libraries that the plan holds.
    ) -> None:
        self.path = path
        self.host = host
        self.allow_host_code = allow_host_code
        self._weights = refit
        self._embedded = embedded
        self.built: Built | None = None  # Known where we have built it.
        self.opened_by: Any = None  # The session whose hooks and limits the assertions use.
        self.resources = contextlib.ExitStack()  # Released after the engine.
        self._contexts: list[Context] = []
        self._kernels: CompiledKernels | None = None
        release, runtime = host.release, host.create_runtime()
        with host.without_plugins(embedded), host.log.capture() as messages:
            self._engine = self._deserialize(runtime)
            messages.require(self._engine is not None, "TensorRT refused the plan")
        self.warnings = tuple(messages.warnings)
        if refit is not None:
            from pytest_trt.runtime import refit as refitting

            refitting.refit(host, self._live, Path(refit))
        self.bindings: BindingReport = bindings or read_bindings(host, self._live)
        with host.log.capture():
            self.stripped: bool | Unknown = refit is None and release.is_stripped(self._live)
            self.hardware_compatibility = release.hardware_compatibility(self._live)
        if release.library.rtx:
            # RTX finds a kernel by what it computes, so a retrained model can use the last
            # one's. It also loads all that a cache holds, which a measurement must not count.
            inputs = repr([(t.dtype, t.profiles) for t in self.bindings.inputs])
            key = file_digest(path) if own_kernels else inputs
            self._kernels = CompiledKernels(host, key if stored_kernels else None)

    def _deserialize(self, runtime: api.Runtime) -> api.ICudaEngine | None:
        offset = read_header(self.path).prefix_size
        with (
            self.path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[offset:] as plan,
        ):
            return self.host.release.deserialize(runtime, plan, self.allow_host_code)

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
        with self.host.log.capture() as messages:
            if self._kernels is None:
                raw = self._live.create_execution_context()
            else:
                raw = self._kernels.create_context(self._live, kernels)
        if raw is None or messages.errors:
            raise messages.error("the engine was deserialized, and gives no execution context")
        context = Context(self, raw)
        self._contexts = [*(other for other in self._contexts if not other.closed), context]
        try:
            context.select_profile(profile)
        except TrtError:
            context.close()
            raise
        return context

    def read_output_shapes(self, context: Context) -> None:
        """Add to `bindings` the outputs' shapes at the min, opt and max of every profile."""
        self.bindings = with_output_shapes(self.host, context, self.bindings)

    def reload(self) -> Engine:
        """Return another copy of this engine, loaded from its file, to be measured."""
        copy = Engine(
            self.host,
            self.path,
            allow_host_code=self.allow_host_code,
            bindings=self.bindings,
            own_kernels=True,
            refit=self._weights,
            embedded=self._embedded,
        )
        copy.opened_by = self.opened_by
        return copy

    def tactics(self) -> TacticRecord:
        """Return each layer's tactic. Without DETAILED profiling verbosity, all are unknown."""
        information = self.host.release.layer_information(self._live)
        return parse(information.encode(), "TensorRT's layer information")

    def precisions(self) -> LayerPrecisions:
        """Return the mix of precisions, which is empty without DETAILED profiling verbosity."""
        information = self.host.release.layer_information(self._live)
        if _NEEDS_SHAPES not in information:
            return read_precisions(information)
        if not self.host.release.shares_profiles and not all(c.closed for c in self._contexts):
            with contextlib.closing(self.reload()) as unused:
                return unused.precisions()
        return read_precisions(*map(self._layers_at_opt, range(self.bindings.profile_count)))

    def _layers_at_opt(self, profile: int) -> str:
        """Return the layers as a context sees them. Only then does the inspector give formats."""
        request = self.bindings.contract.request_at(profile, "opt")
        with (
            self.create_context(profile) as context,
            self.host.log.capture(),
            with_request(context.raw, self.bindings, request),
        ):
            # Asking for strides makes TensorRT work out the shapes between the layers.
            context.raw.get_tensor_strides(self.bindings.tensors[0].name)
            return self.host.release.layer_information(self._live, context.raw)

    def save_kernels(self) -> None:
        """Keep what RTX has compiled so far, for the next run."""
        if self._kernels is not None:
            self._kernels.save()

    def close(self) -> None:
        """Release the engine and its contexts. A `raw` that you still hold keeps its part."""
        while self._contexts:
            self._contexts.pop().close()
        self.save_kernels()
        if self._kernels is not None:
            self._kernels.close()
        self._engine = None
        self.resources.close()

    def __repr__(self) -> str:
        return f"<Engine {self.path.name}: {self.bindings.contract}>"
