"""The `history` fixture: a git repository whose engines can be given any batch and width.

The worker answers as it did for a recorded ReLU engine, with those sizes in place of its own.
"""

import json
import re
import textwrap

import pytest
from msgspec.structs import replace

from pytest_trt.facts.captured import Environment, Obstacle
from pytest_trt.facts.snapshot import POINTS, Range
from pytest_trt.settings.reasons import PLACEHOLDER
from pytest_trt.worker import client, protocol
from pytest_trt.worker.server import Server
from support.plans import plan_bytes
from support.recordings import FULL
from support.replay import reply

TOML = "pytest-trt.toml"
_BODY = 200
_NO_RUNS = "not run and not reference and not batch and not repeat and not guard and not sweep"


class SizedWorker:
    def __init__(self, uses_gpu=False, python=None):
        pass

    def ask(self, request, timeout, show=None):
        if isinstance(request, protocol.Start):
            return reply("relu", "start", FULL)
        if isinstance(request, protocol.Probe):
            return protocol.Probed(True, {"y": self._output(*request.shapes["x"])})
        batches, width, self._stride = json.loads(request.plan.read_bytes()[-_BODY:])
        profiles = tuple(Range((low, width), (low, width), (high, width)) for low, high in batches)
        pooled = tuple(Range(*(self._output(*each.at(p)) for p in POINTS)) for each in profiles)
        loaded = reply("relu", "load", FULL)
        tensors = tuple(
            replace(t, shape=(-1, width), profiles=ranges, layouts=t.layouts * len(profiles))
            for t, ranges in zip(loaded.bindings.tensors, (profiles, pooled), strict=True)
        )
        bindings = replace(loaded.bindings, tensors=tensors, profile_count=len(profiles))
        return replace(loaded, bindings=bindings)

    def _output(self, batch, width):
        return -(-batch // self._stride), width

    def close(self):
        pass


class GraphWorker:
    """The worker of a machine with no GPU and no TensorRT. It reads graphs in this process."""

    def __init__(self, uses_gpu=False, python=None):
        self._server = Server(print)

    def ask(self, request, timeout, show=None):
        if isinstance(request, protocol.Start):
            lacks = Obstacle("no-gpu", "No GPU."), Obstacle("no-tensorrt", "No TensorRT.")
            return protocol.Started(Environment(None, None, *lacks))
        return self._server.answer(request)

    def close(self):
        pass


class History:
    def __init__(self, path, gate, git):
        self.path, self.gate, self.git = path, gate, git

    def write(self, file, content):
        (path := self.path / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def engine(self, file="m.engine", batch=32, width=84, profiles=None, stride=1):
        """Write an engine from x, of shape [1..batch, width], to y, with every `stride`th row."""
        body = json.dumps([profiles or [(1, batch)], width, stride]).encode().rjust(_BODY)
        self.write(file, plan_bytes("8.5.3.1", body=body))

    def run(self, *arguments):
        """Run the checks that execute nothing."""
        wanted = f"{_NO_RUNS} and not budget and not tactics and not target"
        return self.gate(*(arguments or ["--trt-engine=m.engine"]), "-k", wanted)

    def judge(self, *arguments):
        """Update, and then run as CI does for a pull request."""
        arguments = arguments or ["--trt-engine=m.engine"]
        self.run(*arguments, "--trt-update")
        return self.run(*arguments, "--trt-against=HEAD")

    def release(self, *arguments):
        self.run(*(arguments or ["--trt-engine=m.engine"]), "--trt-update")
        self.git.commit()

    def paste(self, verdict, reason="agreed"):
        """Add the waivers that a run has printed, each to the file that it names."""
        offers = r"add a waiver to (.+):\n((?: +(?:\[\[.*|\w+ = .*)\n)+)"
        found = re.findall(offers, verdict.output.partition("short test summary")[0])
        assert found, verdict.output
        for file, waiver in found:
            with (self.path / file).open("a", encoding="utf-8") as stream:
                stream.write(f"\n{textwrap.dedent(waiver).replace(PLACEHOLDER, reason)}")


@pytest.fixture
def history(pytester, gate, git, monkeypatch):
    monkeypatch.setattr(client, "Worker", SizedWorker)
    git("init", "-b", "main")
    (pytester.path / ".gitignore").write_text("*.engine\n*.plan\n")
    return History(pytester.path, gate, git)


@pytest.fixture
def released(history):
    def release(settings=""):
        history.engine()
        history.write(TOML, settings)
        history.release()
        return history

    return release
