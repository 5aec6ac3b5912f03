"""A project with an ONNX model and its source model, checked with no GPU."""

import textwrap

import pytest

from support.zoo import Spec


@pytest.fixture
def held(pytester, gate):
    """Run the item `source`. `code` is export.py, and `model` a Spec or the flags for m.onnx."""

    def run(model, code, settings="", *arguments):
        flags = model
        if isinstance(model, Spec):
            flags = model.flags
            model.save(pytester.path / "m.onnx")
        if code is not None:
            (pytester.path / "export.py").write_text(f"import numpy as np\n{textwrap.dedent(code)}")
        head = f'[models.m]\nonnx = "m.onnx"\nbuild = "{flags}"\n'
        head += "" if "source =" in settings else 'source = "export.py:load"\n'
        (pytester.path / "pytest-trt.toml").write_text(head + settings)
        return gate("--trt", "--trt-gpu=optional", "m.onnx::source", *arguments)

    return run


def returning(function):
    return f"def load():\n    return {function}"


def assert_passed(verdict):
    assert verdict.errors == [], verdict.output
    assert verdict.outcomes["m.onnx::source"] == "passed"
    assert "m.onnx::source" not in verdict.gaps
