"""examples/python-builder, as its README tells it."""

import shutil

import pytest
from support import machine
from support.plans import ROOT


@pytest.fixture
def example(pytester):
    shutil.copytree(ROOT / "examples/python-builder", pytester.path, dirs_exist_ok=True)

    def edit(name, old, new):
        (pytester.path / name).write_text((pytester.path / name).read_text().replace(old, new))

    return edit


@machine.needs_rtx
def test_with_no_gpu(example, gate):
    assert gate("--trt", "--trt-gpu=optional").errors == []
    example("build.py", "config.set_flag(trt.BuilderFlag.FP16)", "pass")
    example("pytest-trt.toml", "batch 16", "batch 8")
    assert {"precision-changed", "profile-narrowed"} == {
        *gate("--trt", "--trt-gpu=optional").errors
    }


@pytest.mark.gpu
def test_on_a_gpu(example, gate):
    machine.require("weak typing")
    assert gate("--trt").data["verdict"] == "passed"
