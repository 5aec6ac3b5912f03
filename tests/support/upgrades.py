"""An upgrade from TensorRT 8.5 to TensorRT-RTX, on the recordings of both."""

import os
import shlex
import sys
from collections import Counter

import pytest

from pytest_trt.worker import client
from support import replay
from support.faulty_models import MODELS
from support.recordings import FULL, RTX


def this_python(path):
    """Write a script that starts this Python. Its TensorRT may be on PYTHONPATH."""
    variable = shlex.quote(os.environ["PYTHONPATH"])
    path.write_text(f'#!/bin/sh\nPYTHONPATH={variable} exec {sys.executable} "$@"\n')
    path.chmod(0o755)
    return path


class Upgrade:
    def __init__(self, path, command):
        self.path, self._command = path, command

    def model(self, name, file="m.onnx", spec=None):
        """Write a model that the recordings know as `name`."""
        return (spec or MODELS[name]).save(self.path / file, name=name)

    def configure(self, settings):
        (self.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")

    def run(self, *arguments, **keywords):
        return self._command(
            "upgrade", "--with", this_python(self.path / "new"), *arguments, **keywords
        )


@pytest.fixture
def upgrade(pytester, command, monkeypatch):
    def worker(uses_gpu=False, python=None):
        state = {"recording": RTX if python else FULL, "asked": Counter(), "requests": []}
        return type("Replaying", (replay.ReplayWorker,), state)()

    monkeypatch.setattr(client, "Worker", worker)
    return Upgrade(pytester.path, command)
