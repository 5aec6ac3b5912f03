"""What the worker does with a started TensorRT: one engine and one context."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pytest_trt.facts.base import RunError, UnsupportedError
from pytest_trt.facts.build import TimingCacheValue
from pytest_trt.facts.captured import Loaded
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime.build import build
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.timing_cache import TimingCache
from pytest_trt.runtime.trial import Driver
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack, unpack


class Bench:
    def __init__(self, host: Host, setup: Setup, show: Callable[[str], object]) -> None:
        self.host = host
        self.setup = setup
        self._show = show
        self.driver: Driver | None = None

    def do(self, request: protocol.Work) -> protocol.Reply:
        if isinstance(request, protocol.Build):
            return build(self.host, request.onnx, request.recipe, request.plan, self._show)
        if isinstance(request, protocol.Caches):
            return _caches(self.host, request)
        if isinstance(request, protocol.Load):
            return self._load(request.plan)
        if isinstance(request, protocol.Measure):
            from pytest_trt.runtime.measure import measure

            feeds = [unpack(feed) for feed in request.feeds]
            load = partial(self._engine, request.plan, measured=True)
            return measure(load, feeds, request.kernels, timed=request.timed)
        if self.driver is None:
            raise RunError("no engine is loaded")
        return _drive(self.driver, request)

    def _engine(self, plan: Path, measured: bool = False) -> Engine:
        allowed = self.setup.allow_host_code
        return Engine(self.host, plan, allow_host_code=allowed, own_kernels=measured)

    def _load(self, plan: Path) -> Loaded:
        engine = self._engine(plan)
        driver = Driver(engine)
        engine.read_output_shapes(driver.context())
        self.driver = driver
        compatibility = engine.hardware_compatibility
        return Loaded(engine.bindings, engine.stripped, compatibility, engine.warnings)


def _drive(driver: Driver, request: protocol.EngineWork) -> protocol.Reply:
    if isinstance(request, protocol.Run):
        return driver.run_case(request.case)
    if isinstance(request, protocol.Execute):
        arrays = unpack(request.arrays)
        ran, outputs = driver.execute(
            request.profile, arrays, guard=request.guard, kernels=request.kernels
        )
        return protocol.Executed(ran, pack(outputs))
    if isinstance(request, protocol.Probe):
        return protocol.Probed(driver.takes(request.profile, request.shapes))
    if isinstance(request, protocol.Precisions):
        return driver.precisions()
    return protocol.Inspected(driver.engine.tactics())


def _entries(cache: TimingCache) -> dict[str, TimingCacheValue]:
    keys = cache.keys()
    return {f"0x{key.hex()}": value for key in keys if (value := cache.query(key))}


def _caches(started: Host, request: protocol.Caches) -> protocol.Entries:
    if request.into is None:
        caches = [TimingCache(started, path) for path in request.paths]
        try:
            return protocol.Entries(tuple(map(_entries, caches)))
        except UnsupportedError as error:
            if not all(cache.supported for cache in caches):
                raise
            return protocol.Entries((), str(error))
    merged = TimingCache(started, request.into)
    for path in request.paths:
        merged.load(path, ignore_mismatch=request.ignore_mismatch)
    merged.save()
    return protocol.Entries(())
