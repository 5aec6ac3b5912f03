"""The `repo` fixture: a model repository whose tests run on a GPU, and again on recordings of that.

`pytest -m gpu --record` adds what the real worker says to tests/recorded/.
"""

import json
from collections import Counter, defaultdict

import pytest

from pytest_trt.facts.build import Built
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import file_digest
from pytest_trt.worker import client, protocol
from support import machine, plans, recordings, replay
from support.faulty_models import MODELS, PLANTED
from support.recordings import FULL, LEAN, MACHINE, RTX

_HEARD = "heard"  # The user property that carries a test's exchanges to xdist's controller.


class Repo:
    """With no `recording`, engines are built and run for real."""

    def __init__(self, pytester, gate, recording):
        self.path, self._gate, self._recording = pytester.path, gate, recording
        self.library = recordings.library(recording) if recording else machine.installed()
        self.is_recorded = recording is not None
        self.asked = Counter()
        self.heard = defaultdict(list)
        self._models = {}  # By the digest of their plans.

    def has(self, feature):
        return machine.provides(self.library, feature)

    def require(self, feature):
        machine.require(feature, self.library)

    def engine(self, model, file="m.engine"):
        self.require(MODELS[model].needs)
        (self.path / "conftest.py").write_text(PLANTED.get(model, ""))
        return self._plan(model, file, MODELS[model].build)

    def damaged_engine(self, quarter):
        """Write a plan with 4 KiB zeroed. Only ever select its `load` check."""

        def damage(path):
            whole = MODELS["convolution"].build(path).read_bytes()
            path.write_bytes(plans.damaged(whole, quarter / 4))

        return self._plan(f"damaged-{quarter}", "m.engine", damage)

    def public_engine(self, file):
        def copy(path):
            path.write_bytes(plans.public(f"engines/{file}").read_bytes())

        return self._plan(file.rpartition(".")[0], "m.engine", copy)

    def _plan(self, model, file, write):
        path = self.path / file
        if self._recording:
            return replay.stand_in(path, model, self._recording)
        write(path)
        self.note_plan(path, model)
        return path

    def note_plan(self, path, model):
        self._models[file_digest(path)] = model
        self.heard[model, "header"] = [read_header(path).to_dict()]

    def model_in(self, plan):
        return self._models[file_digest(plan)]

    def onnx(self, model, file="ref.onnx"):
        return MODELS[model].save(self.path / file, name=model)

    def configure(self, settings):
        (self.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")

    def gate(self, *arguments):
        return self._gate("--trt-engine=m.engine", *arguments)

    def configured(self, *arguments):
        return self._gate("--trt", *arguments)

    def check(self, *arguments):
        """Run the gate without `contract`, which has tests of its own."""
        return self.gate("--deselect=m.engine::contract", *arguments)

    def build(self, model, *arguments):
        """Run the gate on the ONNX model."""
        self.require(MODELS[model].needs)
        self.onnx(model, "m.onnx")
        flags = MODELS[model].flags_for(self.library, self._recording is None)
        return self._gate("--trt-onnx=m.onnx", f"--trt-build={flags}", *arguments)


def _recording_worker(repo):
    class RecordingWorker(replay.RealWorker):
        model, refitted = MACHINE, None

        def ask(self, request, *rest):
            answer = super().ask(request, *rest)
            if isinstance(request, protocol.Start):
                self.model, self.refitted = MACHINE, replay.refitted(request.setup)
            elif isinstance(request, protocol.Build):
                self.model = replay.model_of(request.onnx)
                if isinstance(answer, Built):
                    repo.note_plan(request.plan, self.model)
            elif hasattr(request, "plan"):
                self.model = repo.model_in(request.plan)
            if not isinstance(request, protocol.CpuWork):
                entry = self.model, recordings.question(request, self.refitted)
                repo.asked[entry] += 1
                repo.heard[entry].append(recordings.to_document(answer))
            return answer

    return RecordingWorker


def _open(request, pytester, gate, monkeypatch):
    recording = None if request.param == "real" else request.param
    repo = Repo(pytester, gate, recording)
    state = {"recording": recording, "asked": repo.asked, "requests": []}
    replaying = type("Replaying", (replay.ReplayWorker,), state)
    monkeypatch.setattr(client, "Worker", replaying if recording else _recording_worker(repo))
    yield repo
    if repo.heard and request.config.option.record:
        exchanges = [(*entry, answers) for entry, answers in repo.heard.items()]
        request.node.user_properties.append((_HEARD, json.dumps(exchanges)))


_REAL = pytest.param("real", marks=[pytest.mark.gpu, pytest.mark.builder])
# For a test that has no recording of full TensorRT.
rtx_or_real = pytest.mark.parametrize("repo", [RTX, _REAL], indirect=True)


@pytest.fixture(params=[RTX, FULL, _REAL])
def repo(request, pytester, gate, monkeypatch):
    yield from _open(request, pytester, gate, monkeypatch)


@pytest.fixture(params=[LEAN, pytest.param("real", marks=pytest.mark.gpu)])
def lean_repo(request, pytester, gate, monkeypatch):
    """The same on TensorRT 11.0, whose lean runtime builds nothing."""
    if request.param == "real":
        machine.require("TensorRT 11.0")
    yield from _open(request, pytester, gate, monkeypatch)


class Recorder:
    """The plugin object of `--record`."""

    def __init__(self):
        self._exchanges = []

    def pytest_runtest_logreport(self, report):
        if report.when == "teardown":
            self._exchanges += json.loads(dict(report.user_properties).get(_HEARD, "[]"))

    def pytest_sessionfinish(self):
        library = machine.installed()
        recordings.write(f"{library.module}-{library.version}", self._exchanges)
