"""The worker itself: one TensorRT, one engine and one context."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from typing import NoReturn

from pytest_trt.facts.base import RunError, TimingCacheError, UnsupportedError, UsageError
from pytest_trt.facts.captured import Failure, Loaded
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime import api, host
from pytest_trt.runtime.build import build
from pytest_trt.runtime.context import Context
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.output_shapes import with_output_shapes
from pytest_trt.runtime.timing_cache import TimingCache
from pytest_trt.runtime.trial import run_case
from pytest_trt.worker import protocol

_PR_SET_PDEATHSIG = 1


class Server:
    def __init__(self, show: Callable[[str], object]) -> None:
        self._show = show
        self.setup = Setup(())
        self.host: host.Host | None = None
        self.loaded: tuple[Engine, Context] | None = None

    def answer(self, request: protocol.Request) -> protocol.Reply:
        try:
            return self._do(request)
        except UsageError as error:
            return Failure("options", str(error))
        except UnsupportedError as error:
            return Failure("unsupported", str(error))
        except TimingCacheError as error:
            return Failure(
                "timing-cache-miss" if error.miss else "timing-cache", error.summary, error.log
            )
        except RunError as error:
            return Failure("tensorrt", error.summary, error.log)
        except Exception as error:  # TensorRT's bindings raise all manner of built-in errors.
            return Failure("tensorrt", f"{type(error).__name__}: {error}")

    def _do(self, request: protocol.Request) -> protocol.Reply:
        if isinstance(request, protocol.Start):
            self.setup = request.setup
            self.host, environment = host.start(self.setup, self._prepare)
            return protocol.Started(environment)
        if self.host is None:
            raise RunError("TensorRT is not started")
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

    def _prepare(self, trt: api.Module) -> None:
        """Import the conftest files that prepare the runtime, and call their hook."""
        offered = {"trt": trt, "model": self.setup.model}
        for preparer in self.setup.preparers:
            spec = importlib.util.spec_from_file_location(preparer.module, preparer.path)
            if spec is None or spec.loader is None:
                raise ImportError(f"{preparer.path} is not a Python module")
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            getattr(module, preparer.function)(*(offered[name] for name in preparer.arguments))


def _caches(started: host.Host, request: protocol.Caches) -> protocol.Entries:
    if request.into is None:
        caches = [TimingCache(started, path) for path in request.paths]
        found = ({f"0x{key.hex()}": cache.query(key) for key in cache.keys()} for cache in caches)  # noqa: SIM118
        return protocol.Entries(tuple({k: v for k, v in each.items() if v} for each in found))
    merged = TimingCache(started, request.into)
    for path in request.paths:
        merged.load(path, ignore_mismatch=request.ignore_mismatch)
    merged.save()
    return protocol.Entries(())


def main() -> NoReturn:
    descriptor, parent = map(int, sys.argv[1:3])
    # A worker that hangs inside TensorRT cannot notice that pytest was killed; the kernel can.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash is expected to cost no disk.
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    server = Server(lambda line: protocol.send(channel, protocol.Progress(line)))
    try:
        while True:
            protocol.send(channel, server.answer(protocol.receive(channel, protocol.Request)))
    except (EOFError, ConnectionError):
        if server.loaded is not None:
            server.loaded[0].save_kernels()
    os._exit(0)  # Tearing TensorRT down takes time, and the kernel frees everything anyway.
