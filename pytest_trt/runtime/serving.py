"""Run an engine as a server does: from a CUDA graph, in several contexts, or streaming weights."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.captured import specializes
from pytest_trt.facts.costs import Limit, Throughput
from pytest_trt.facts.requests import Kernels
from pytest_trt.runtime import cuda
from pytest_trt.runtime.dtypes import Array
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.runtime.measure import ROUNDS, timing

# A race between contexts does not show every time.
CONCURRENT_ROUNDS = 16
ROUND_SECONDS = 0.1

_T = TypeVar("_T")
_Arrays = dict[str, Array]


class Deployment:
    """A freshly loaded engine with its contexts. The GPU has to be ours alone, for `memory`."""

    def __init__(
        self,
        load: Callable[[], Engine],
        contexts: int,
        kernels: Kernels | None,
        weights: Limit | None,
    ) -> None:
        cuda.activate()
        self._free = cuda.free_memory()
        self.memory: int | None = None
        self.weights: tuple[int, int] | None = None
        self.engines = [load()]
        self._host, self._bindings = self.engines[0].host, self.engines[0].bindings
        release = self._host.release
        self._kernels = kernels if specializes(release.library, self._bindings) else None
        try:
            # Where a profile serves one context, Triton too loads the engine for each instance.
            self.engines += (load() for _ in range(0 if release.shares_profiles else contexts - 1))
            for engine in self.engines if weights else ():
                assert weights is not None
                with self._host.log.capture():
                    self.weights = release.stream_weights(engine.raw, weights)
            owners = (self.engines[index % len(self.engines)] for index in range(contexts))
            self._contexts = [engine.create_context_with(self._kernels) for engine in owners]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        while self.engines:
            self.engines.pop().close()

    def replayed(self, profile: int, feeds: Sequence[_Arrays]) -> Iterator[tuple[int, _Arrays]]:
        """Capture an enqueue with the first feed, and yield the graph's outputs for each feed."""
        (context,) = self._contexts
        context.select_profile(profile)
        context.run(feeds[0])  # The first enqueue after a new shape does work that no graph takes.
        with self._host.log.capture() as messages:
            try:
                graph = cuda.CudaGraph(context.stream, context.enqueue)
            except RunError as error:
                log = messages.error("").log
                raise RunError(error.summary, log, rule="graph-capture-failed") from None
        with contextlib.closing(graph):
            for index in (*reversed(range(len(feeds))), 0):
                with self._host.log.capture() as messages:
                    context.overwrite(feeds[index])
                    context.clear_outputs()
                    graph.launch()
                    outputs = context.read_outputs()
                messages.require(True, "TensorRT logged an error while the graph ran")
                yield index, outputs

    def at_once(self, profile: int, feeds: Sequence[_Arrays]) -> Iterator[tuple[int, _Arrays]]:
        """Yield the outputs of contexts that run together, neighbours on different feeds."""
        self._warm_up(profile, feeds[0])
        for turn in range(CONCURRENT_ROUNDS if self._contexts[1:] else len(feeds)):
            given = [(turn + index) % len(feeds) for index in range(len(self._contexts))]
            for context, feed in zip(self._contexts, given, strict=True):
                context.bind(feeds[feed])
                context.clear_outputs()
            self._together(lambda context: context.enqueue())
            yield from zip(
                given, (context.read_outputs() for context in self._contexts), strict=True
            )

    def throughput(self, profile: int, feed: _Arrays) -> Throughput:
        def requests_a_second(context: Context) -> float:
            start, done = time.perf_counter(), 0
            while (seconds := time.perf_counter() - start) < ROUND_SECONDS or done < 3:
                context.enqueue()
                cuda.call("cuStreamSynchronize", context.stream)
                done += 1
            return done / seconds

        self._warm_up(profile, feed)
        for context in self._contexts:
            context.run(feed)
        rates = [[sum(self._together(requests_a_second))] for _ in range(ROUNDS + 2)][2:]
        shapes = {t.name: sizes_of(t, feed[t.name]) for t in self._bindings.inputs}
        rate = timing(np.array(rates), 50)
        return Throughput(shapes, len(self._contexts), rate, self._kernels == "generic")

    def _warm_up(self, profile: int, feed: _Arrays) -> None:
        """Run each context alone, and note the memory that all of them then hold."""
        for context in self._contexts:
            context.select_profile(profile)
            context.run(feed)
            context.unbind()
        if not cuda.shares_host_memory():
            self.memory = max(self.memory or 0, self._free - cuda.free_memory())

    def _together(self, work: Callable[[Context], _T]) -> list[_T]:
        """Do the work in a thread for each context, all starting at the same moment."""
        start = threading.Barrier(len(self._contexts))

        def in_thread(context: Context) -> _T:
            start.wait()
            cuda.activate()
            return work(context)

        with self._host.log.capture() as messages, ThreadPoolExecutor(len(self._contexts)) as pool:
            results = list(pool.map(in_thread, self._contexts))
        messages.require(True, "TensorRT logged an error while its contexts ran together")
        return results
