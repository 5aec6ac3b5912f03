"""Have a new process load a model's engine and answer one request, with the GPU to itself."""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from pytest_trt.facts.captured import Failure
from pytest_trt.facts.costs import FirstAnswer
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Kernels, PackedArray
from pytest_trt.rules.failures.run import judge_failure
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import MEASURE_SECONDS
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import WorkerConnection


def first_answer(
    session: ModelSession, feed: dict[str, PackedArray], kernels: Kernels | None
) -> FirstAnswer:
    """The worker starts TensorRT only once it has the request, so that it can tell what is ours."""
    bindings, environment = session.loaded().bindings, session.environment()
    assert environment.library is not None
    setup = replace(session.setup(), libraries=(environment.library.module,), to_build=False)
    request = protocol.AnswerOnce(setup, session.plan_path(), bindings, feed, kernels)
    session.stop_worker()
    connection = WorkerConnection(
        None, session.options.timeout, session.show_progress, gpu=environment.gpu
    )
    with contextlib.ExitStack() as stack:
        stack.callback(connection.stop)
        try:
            reply = connection.ask(request, FirstAnswer, "starting up", MEASURE_SECONDS, alone=True)
        except Blocked as blocked:
            session.fault = blocked
            raise
    if isinstance(reply, Failure):
        raise Blocked(judge_failure(reply, "While a new process started the engine."))
    return reply
