"""Measure what an engine costs on the GPU: its memory, and the time of an enqueue."""

from __future__ import annotations

import contextlib
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.captured import specializes
from pytest_trt.facts.costs import Latency, Measured, Memory, Timing
from pytest_trt.facts.requests import Kernels
from pytest_trt.runtime import cuda
from pytest_trt.runtime.dtypes import Array
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.input_arrays import sizes_of

WARM_UP_SECONDS = 0.2
ROUNDS = 10
_ROUND_MS = 50.0
_EVENT_RESOLUTION_MS = 0.0005
_PAGE_BYTES = 2 << 20  # The driver hands memory out in these.
# Numbers that the builder gives to layers again in every build.
_SERIAL = re.compile(r"_myl\d+_\d+$|(?<=^__mye)\d+.*")


def measure(
    load: Callable[[], Engine],
    feeds: Sequence[dict[str, Array]],
    kernels: Kernels | None,
    *,
    timed: bool,
) -> Measured:
    """Load an engine, and measure it with each profile's inputs. The GPU has to be ours alone."""
    cuda.activate()
    before = cuda.free_memory()
    with contextlib.closing(load()) as engine:
        host = engine.host
        generic = kernels == "generic" and specializes(host.release.library, engine.bindings)
        context, used = engine.create_context_with("generic" if generic else "specialized"), 0

        def run(profile: int) -> None:
            context.select_profile(profile)
            context.run(feeds[profile])

        for profile in range(len(feeds)):
            run(profile)
            context.unbind()
            used = max(used, before - cuda.free_memory())
        with host.log.capture():
            reported = host.release.device_memory(engine.raw)
        # Where the GPU uses the host's memory, every process and the page cache move what is free.
        memory = Memory(reported, None if cuda.shares_host_memory() else used, _PAGE_BYTES)
        rounds = []
        for profile in range(len(feeds) if timed else 0):
            run(profile)
            rounds.append(_rounds(host, context))
        latency = []
        for profile, times in enumerate(rounds):  # Last, since a profiler slows the context down.
            run(profile)
            shapes = {t.name: sizes_of(t, feeds[profile][t.name]) for t in engine.bindings.inputs}
            layers = _layer_times(host, context, min(times.shape[1], 15))
            latency.append(
                Latency(shapes, timing(times, 50), timing(times, 99), times.size, layers, generic)
            )
        return Measured(memory, tuple(latency))


def timing(rounds: Array, percentile: int) -> Timing:
    """Return a percentile of all enqueues. Its noise is half its range over the inner rounds."""
    each = np.sort(np.percentile(rounds, percentile, axis=1))
    noise = max(float(each[-2] - each[1]) / 2, _EVENT_RESOLUTION_MS)
    return Timing(round(float(np.percentile(rounds, percentile)), 4), round(noise, 4))


def _rounds(host: Host, context: Context) -> Array:
    raw, stream = context.raw, context.stream
    with host.log.capture() as messages:

        def enqueue() -> None:
            if not raw.execute_async_v3(stream):
                raise messages.error("TensorRT refused the enqueue")

        start = time.perf_counter()
        while time.perf_counter() - start < WARM_UP_SECONDS:
            usual = min(cuda.time_each(enqueue, stream, 2))
        # 1,000 enqueues in all make a p99, unless they would take over ten seconds.
        each = min(max(round(_ROUND_MS / max(usual, 0.1)), 100), max(round(1000 / usual), 3))
        times = np.array([cuda.time_each(enqueue, stream, each) for _ in range(ROUNDS)])
    messages.require(True, "TensorRT logged an error while it was timed")
    return times


def _layer_times(host: Host, context: Context, runs: int) -> dict[str, float]:
    """Return each layer's median time. They only explain a regression, and may be missing."""
    totals: list[dict[str, float]] = []

    class Profiler(host.trt.IProfiler):  # type: ignore[misc, name-defined]
        def report_layer_time(self, layer_name: str, ms: float) -> None:
            totals[-1][_SERIAL.sub("", layer_name)] += ms

    context.raw.profiler = Profiler()
    with host.log.capture(), contextlib.suppress(RunError):
        for _ in range(runs):
            totals.append(defaultdict(float))
            context.raw.execute_async_v3(context.stream)
            cuda.call("cuStreamSynchronize", context.stream)
    medians = {name: statistics.median(run[name] for run in totals) for name in list(totals[-1])}
    totals.append(defaultdict(float))  # For whatever the context runs next.
    return {name: round(value, 4) for name, value in medians.items()}
