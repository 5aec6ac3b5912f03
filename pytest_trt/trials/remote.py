"""Drive an engine that is loaded in the worker."""

from __future__ import annotations

from pytest_trt.capture import Capture
from pytest_trt.facts.captured import Failure, Ran, specializes
from pytest_trt.facts.precision import LayerPrecisions
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.snapshot import Request
from pytest_trt.trials.feeds import Arrays
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack, unpack


class RemoteDriver:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    @property
    def specializes(self) -> bool:
        return specializes(self._capture.environment().library, self._capture.bindings())

    def execute(
        self, profile: int, arrays: Arrays, *, guard: bool = False, kernels: Kernels | None = None
    ) -> tuple[Ran, Arrays]:
        request = protocol.Execute(profile, pack(arrays), guard, kernels)
        reply = self._capture.drive(request, protocol.Executed, f"running profile {profile}")
        if isinstance(reply, Failure):
            return Ran(profile, (), failure=reply), {}
        if not reply.ran.gpu_usable:
            self._capture.stop_worker()
        return reply.ran, unpack(reply.outputs)

    def takes(self, profile: int, request: Request) -> bool:
        probe = protocol.Probe(profile, {name: tuple(sizes) for name, sizes in request.items()})
        reply = self._capture.drive(probe, protocol.Probed, "working out shapes")
        return isinstance(reply, protocol.Probed) and reply.taken

    def precisions(self) -> LayerPrecisions:
        reply = self._capture.drive(protocol.Precisions(), LayerPrecisions, "inspecting the engine")
        return LayerPrecisions({}, None) if isinstance(reply, Failure) else reply
