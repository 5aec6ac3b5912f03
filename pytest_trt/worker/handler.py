"""What the worker does with a started TensorRT: one engine and one context."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from pytest_trt.facts.base import RunError, UnsupportedError
from pytest_trt.facts.build import TimingCacheValue
from pytest_trt.facts.captured import Loaded
from pytest_trt.facts.costs import Measured, Throughput
from pytest_trt.facts.requests import Given, Setup
from pytest_trt.inputs.arrays import for_case
from pytest_trt.runtime.build import build
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.execute import Runner
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.timing_cache import TimingCache
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack, unpack


class Handler:
    def __init__(self, host: Host, setup: Setup, show: Callable[[str], object]) -> None:
        self.host = host
        self.setup = setup
        self._show = show
        self.runner: Runner | None = None

    def do(self, request: protocol.Work) -> protocol.Reply:
        if isinstance(request, protocol.Build):
            return build(self.host, request.onnx, request.recipe, request.plan, self._show)
        if isinstance(request, protocol.Caches):
            return _caches(self.host, request)
        if isinstance(request, protocol.Load):
            return self._load(request.plan)
        if isinstance(request, protocol.Measure):
            return measure(partial(self._engine, request.plan, measured=True), request)
        if isinstance(request, protocol.Serve):
            return serve(partial(self._engine, request.plan), request)
        if self.runner is None:
            raise RunError("no engine is loaded")
        return run(self.runner, request)

    def _engine(self, plan: Path, measured: bool = False) -> Engine:
        allowed, refit = self.setup.allow_host_code, self.setup.refit
        return Engine(
            self.host,
            plan,
            allow_host_code=allowed,
            own_kernels=measured,
            refit=refit,
            embedded=self.setup.embedded,
        )

    def _load(self, plan: Path) -> Loaded:
        engine = self._engine(plan)
        runner = Runner(engine)
        engine.read_output_shapes(runner.context())
        self.runner = runner
        compatibility = engine.hardware_compatibility
        return Loaded(engine.bindings, engine.stripped, compatibility, engine.warnings)


def measure(load: Callable[[], Engine], request: protocol.Measure) -> Measured:
    from pytest_trt.runtime.measure import measure

    return measure(load, list(map(unpack, request.feeds)), request.kernels, timed=request.timed)


def serve(load: Callable[[], Engine], request: protocol.Serve) -> protocol.ServedRuns:
    from pytest_trt.runtime.serving import Deployment

    runs, rates = dict[bytes, protocol.ServedRun](), list[Throughput]()
    with contextlib.closing(
        Deployment(load, request.contexts, request.kernels, request.weights)
    ) as deployed:
        for profile, packed in enumerate(request.feeds):
            feeds = list(map(unpack, packed))
            if request.mode == "throughput":
                rates.append(deployed.throughput(profile, feeds[0]))
                continue
            run = deployed.replayed if request.mode == "cuda-graph" else deployed.at_once
            for feed, outputs in run(profile, feeds):
                served = protocol.ServedRun(profile, feed, pack(outputs))
                runs[hashlib.sha256(msgspec.msgpack.encode(served)).digest()] = served
        return protocol.ServedRuns(
            tuple(runs.values()),
            tuple(rates),
            deployed.memory,
            len(deployed.engines),
            deployed.weights,
        )


def run(runner: Runner, request: protocol.EngineWork) -> protocol.Reply:
    if isinstance(request, protocol.Execute):
        return _execute(runner, request)
    if isinstance(request, protocol.Probe):
        return protocol.Probed(*astuple(runner.resolve(request.profile, request.shapes)))
    if isinstance(request, protocol.Precisions):
        return runner.precisions()
    return protocol.Inspected(runner.engine.tactics())


def _execute(runner: Runner, request: protocol.Execute) -> protocol.Executed:
    given = request.inputs
    execute = partial(runner.execute, guard=request.guard, kernels=request.kernels)
    if isinstance(given, Given):
        ran, outputs = execute(given.profile, unpack(given.arrays))
        return protocol.Executed(ran, pack(outputs))
    profile, arrays, facts = for_case(runner.engine.bindings, given)
    return protocol.Executed(replace(execute(profile, arrays)[0], inputs=facts), {})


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
