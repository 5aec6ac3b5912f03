"""A worker that answers with what a real one said on a GPU. ONNX Runtime is real.

With `-p support.replay`, it takes the real worker's place. A stand-in plan names its model.
"""

import os
from collections import Counter

import pytest

from pytest_trt.facts.build import Built
from pytest_trt.worker import client, protocol
from support import recordings
from support.plans import plan_bytes
from support.recordings import LEAN, MACHINE, RTX

RealWorker = client.Worker
_NAME_BYTES = 100


def names():
    return [name for each in (RTX, LEAN) for name in recordings.read(each) if name != MACHINE]


def _recording_of(model):
    return LEAN if model in recordings.read(LEAN) else RTX


def reply(model, asked, recording=None):
    """Return the first answer that was recorded."""
    recording = recording or _recording_of(model)
    series = recordings.answers(recording, MACHINE if asked == "start" else model, asked)
    return recordings.from_document(series[0])


def stand_in(path, model, recording=None):
    """Write a file with the version and the size of the model's real plan, and its name."""
    (header,) = recordings.answers(recording or _recording_of(model), model, "header")
    name = model.encode().rjust(_NAME_BYTES)
    body = name.rjust(header["size"] - 64) if recording else name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(plan_bytes(header["tensorrt"] or "5.0.0.0", rtx=header["rtx"], body=body))
    return path


def model_of(onnx):
    """Return the name that `Repo.onnx` gave to a model, and any outputs that `bisect` added."""
    import onnx as library

    model = library.load(onnx)
    added = (o.name for o in model.graph.output if not o.type.tensor_type.HasField("shape"))
    return " + ".join((model.doc_string, *added))


def refitted(setup):
    """Return the name of the model whose weights a worker's engine gets, if any."""
    return setup.refit and model_of(setup.refit)


class ReplayWorker:
    recording = None  # By default, TensorRT-RTX for its plans, and the lean runtime for others.
    requests = []  # noqa: RUF012  (of all workers, for tests to count)
    asked = Counter()  # noqa: RUF012

    def __init__(self, uses_gpu=False, python=None):
        self._model, self._real, self._refitted = MACHINE, None, None
        self._source = self.recording or RTX

    def ask(self, request, timeout, show=None):
        self.requests.append(request)
        if isinstance(request, protocol.CpuWork):
            self._real = self._real or RealWorker()
            return self._real.ask(request, timeout, show)
        if isinstance(request, protocol.Survey):  # No machine at hand has two GPUs.
            gpus = os.getenv("CUDA_VISIBLE_DEVICES", "").split(",")
            return protocol.Surveyed((reply("relu", "start").environment.device,) * len(gpus))
        if isinstance(request, protocol.Start):
            self._model, rtx = MACHINE, request.setup.libraries[:1] == ("tensorrt_rtx",)
            self._refitted = refitted(request.setup)
            self._source = self.recording or (RTX if rtx else LEAN)
        elif isinstance(request, protocol.Build):
            self._model = model_of(request.onnx)
        elif hasattr(request, "plan"):
            self._model = request.plan.read_bytes()[-_NAME_BYTES:].decode().strip()
        entry = self._model, recordings.question(request, self._refitted)
        self.asked[entry] += 1
        series = recordings.answers(self._source, *entry)
        answer = recordings.from_document(series[min(self.asked[entry], len(series)) - 1])
        if isinstance(answer, Built):
            stand_in(request.plan, self._model, self._source)
        return answer

    def close(self):
        if self._real:
            self._real.close()


def requests(kind):
    """Return what the last run with `-p support.replay` has asked, of one kind."""
    return [request for request in ReplayWorker.requests if isinstance(request, kind)]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    real, client.Worker = client.Worker, ReplayWorker
    ReplayWorker.requests.clear()
    ReplayWorker.asked.clear()
    config.add_cleanup(lambda: setattr(client, "Worker", real))
