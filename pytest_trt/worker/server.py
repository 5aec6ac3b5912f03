"""The worker itself: it starts TensorRT, and answers one request at a time."""

from __future__ import annotations

import importlib.util
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_trt.facts.base import RunError
from pytest_trt.facts.bindings import Resolved
from pytest_trt.facts.build import Derived
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime import api, cuda, host
from pytest_trt.runtime.warm_up import start_cuda
from pytest_trt.worker import protocol

if TYPE_CHECKING:
    from pytest_trt.graph.reference.model import CpuModel
    from pytest_trt.worker.handler import Handler
    from pytest_trt.worker.source import LoadedSource


class Server:
    def __init__(self, show: Callable[[str], object]) -> None:
        self._show = show
        self.setup = Setup(())
        self.host: host.Host | None = None
        self.handler: Handler | None = None
        self._models: dict[tuple[Path, tuple[str, ...]], CpuModel] = {}
        self._source: LoadedSource | None = None

    def answer(self, request: protocol.Question) -> protocol.Reply:
        try:
            return self._do(request)
        except Exception as error:
            return Failure.of(error)

    def _do(self, request: protocol.Question) -> protocol.Reply:
        if isinstance(request, protocol.Start):
            self._unload()
            self.setup = request.setup
            self.host, environment = host.start(self.setup, self._prepare)
            return protocol.Started(environment)
        if isinstance(request, protocol.Survey):
            return protocol.Surveyed(cuda.visible_devices())
        if isinstance(request, protocol.CpuWork):
            return self._on_the_cpu(request)
        if isinstance(request, protocol.Follow):
            return protocol.Followed(tuple(self._follow(request)))
        if isinstance(request, protocol.AnswerOnce):
            return self._answer_once(request)
        if self.host is None:
            raise RunError("TensorRT is not started")
        if self.handler is None:
            # NumPy is slow to import, and a cached build or a reused engine needs none.
            start_cuda(context=True)
            from pytest_trt.worker.handler import Handler

            self.handler = Handler(self.host, self.setup, self._show)
        return self.handler.do(request)

    def _on_the_cpu(self, request: protocol.CpuWork) -> protocol.Reply:
        if isinstance(request, protocol.Refer):
            return self._refer(request)
        if isinstance(request, protocol.Trace):
            return _trace(request)
        if isinstance(request, protocol.Derive):
            return _derive(request)
        if isinstance(request, protocol.ListFeatures):
            from pytest_trt.graph.features import list_features

            return list_features(request.onnx, request.options, with_parser=request.with_parser)
        if isinstance(request, protocol.Unquantize):
            from pytest_trt.graph.reference.unquantized import unquantize

            return protocol.Unquantized(unquantize(request.onnx, request.into))
        if isinstance(request, protocol.LoadSource):
            from pytest_trt.worker.source import LoadedSource

            self._source = LoadedSource(request.root, request.file, request.function)
            return protocol.SourceLoaded()
        assert self._source is not None
        return self._source.answer(request)

    def _follow(self, request: protocol.Follow) -> list[Resolved]:
        if request.in_graph:
            from pytest_trt.graph.bindings.follow import follow

            return follow(request.onnx, request.major, request.choices)
        if self.host is None:
            raise RunError("TensorRT is not started")
        from pytest_trt.runtime import network_shapes

        return network_shapes.follow(self.host, request.onnx, request.options, request.choices)

    def _answer_once(self, request: protocol.AnswerOnce) -> protocol.Reply:
        from pytest_trt.runtime.startup import first_answer
        from pytest_trt.worker.wire import unpack

        def start() -> host.Host:
            started, environment = host.start(request.setup, self._prepare)
            if obstacle := environment.library_obstacle or environment.gpu_obstacle:
                raise RunError(obstacle.reason, rule="runner-broken")
            assert started is not None
            return started

        self.setup, feed = request.setup, unpack(request.feed)
        return first_answer(
            start, self.setup, request.plan, request.bindings, feed, request.kernels
        )

    def _unload(self) -> None:
        """Drop the engine of the model that this worker has served before."""
        handler, self.handler = self.handler, None
        if handler is not None and handler.runner is not None:
            handler.runner.engine.close()
            if not cuda.is_usable():
                raise RunError("the last engine has left the GPU unusable")

    def _refer(self, request: protocol.Refer) -> protocol.Referred:
        _require("onnx", "onnxruntime")
        from pytest_trt.files.arrays import Expected
        from pytest_trt.graph.reference.model import CpuModel
        from pytest_trt.worker.wire import pack, unpack

        subject = request.onnx, request.tensors
        kept = self._models.pop(subject, None)
        self._models = dict(list(self._models.items())[-1:])  # A model and its reference.
        inputs, model = unpack(request.arrays), kept or CpuModel(*subject)
        self._models[subject] = model
        if request.rounding is None:
            expected = model.exact(inputs)
        else:
            envelopes = model.measure(inputs, request.rounding, request.outputs)
            expected = Expected({}, envelopes=envelopes)
        return protocol.Referred(pack(expected.arrays()))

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


def _require(*packages: str) -> None:
    for name in (name for name in packages if importlib.util.find_spec(name) is None):
        remedy = "Install pytest-trt's extra `onnx`, or set reference = false."
        raise RunError(f"{name} is not installed", remedy=remedy)


def _trace(request: protocol.Trace) -> protocol.Traced:
    _require("onnx", "onnxruntime")
    from pytest_trt.inputs.uses import trace

    return protocol.Traced(trace(request.onnx))


def _derive(request: protocol.Derive) -> Derived:
    if importlib.util.find_spec("onnx") is None:
        remedy = "Install pytest-trt's extra `onnx`, which reads the contract from the graph."
        raise RunError("The package onnx is not installed.", rule="tensorrt-missing", remedy=remedy)
    from pytest_trt.graph.bindings.derive import derive

    return derive(request.onnx, request.options, request.major, has_plugins=request.has_plugins)


def serve(descriptor: int) -> None:
    """Answer what comes in on a socket, until its other end is closed."""
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    server = Server(lambda line: protocol.send(channel, protocol.Progress(line)))
    try:
        while True:
            protocol.send(channel, server.answer(protocol.receive(channel, protocol.Question)))
    except (EOFError, ConnectionError):
        if server.handler is not None and server.handler.runner is not None:
            server.handler.runner.engine.save_kernels()
