"""What the worker does with a started TensorRT: one engine and one context."""

from __future__ import annotations

from collections.abc import Callable

from pytest_trt.facts.base import RunError
from pytest_trt.facts.captured import Loaded
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime.build import build
from pytest_trt.runtime.context import Context
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.output_shapes import with_output_shapes
from pytest_trt.runtime.timing_cache import TimingCache
from pytest_trt.runtime.trial import run_case
from pytest_trt.worker import protocol


class Bench:
    def __init__(self, host: Host, setup: Setup, show: Callable[[str], object]) -> None:
        self.host = host
        self.setup = setup
        self._show = show
        self.loaded: tuple[Engine, Context] | None = None

    def do(self, request: protocol.Work) -> protocol.Reply:
        if isinstance(request, protocol.Build):
            return build(self.host, request.onnx, request.recipe, request.plan, self._show)
        if isinstance(request, protocol.Caches):
            return _caches(self.host, request)
        if isinstance(request, protocol.Load):
            engine = Engine(self.host, request.plan, allow_host_code=self.setup.allow_host_code)
            context = engine.create_context()
            engine.bindings = with_output_shapes(self.host, context, engine.bindings)
            self.loaded = engine, context
            compatibility = engine.hardware_compatibility
            return Loaded(engine.bindings, engine.stripped, compatibility, engine.warnings)
        if self.loaded is None:
            raise RunError("no engine is loaded")
        if isinstance(request, protocol.Inspect):
            return protocol.Inspected(self.loaded[0].tactics())
        return run_case(self.loaded[1], self.loaded[0].bindings, request.case)


def _caches(started: Host, request: protocol.Caches) -> protocol.Entries:
    if request.into is None:
        caches = [TimingCache(started, path) for path in request.paths]
        found = ({f"0x{key.hex()}": cache.query(key) for key in cache.keys()} for cache in caches)  # noqa: SIM118
        return protocol.Entries(tuple({k: v for k, v in each.items() if v} for each in found))
    merged = TimingCache(started, request.into)
    for path in request.paths:
        merged.load(path, ignore_mismatch=request.ignore_mismatch)
    merged.save()
    return protocol.Entries(())
