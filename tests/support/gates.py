"""Fixtures that set up a small project, and run the gate on it."""

import os
from pathlib import Path

import pytest

from support import zoo
from support.replay import stand_in


@pytest.fixture
def check_onnx(pytester, gate):
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")

    def run(flags="", *arguments, **keywords):
        return gate(
            "--trt-onnx=m.onnx",
            "--trt-gpu=optional",
            f"--trt-build={flags}",
            *arguments,
            **keywords,
        )

    run("", "--trt-update")
    return run


@pytest.fixture
def cached_engines():
    return lambda: sorted(Path(os.environ["PYTEST_TRT_CACHE_DIR"]).glob("engines/*.plan"))


@pytest.fixture
def usual_umask():
    """Let new files be readable by all, as they are on most machines."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def check_engine(pytester, gate):
    """Check m.engine, which stands in for a recorded engine."""

    def run(recording, *arguments, settings=None, **keywords):
        stand_in(pytester.path / "m.engine", recording)
        if settings is not None:
            (pytester.path / "pytest-trt.toml").write_text(settings)
        return gate("--trt-engine=m.engine", *arguments, replay=True, **keywords)

    return run


@pytest.fixture
def broken_project(pytester, gate):
    """A project with a test of its own, whose engine has broken its contract."""
    stand_in(pytester.path / "m.engine", "relu")
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    stand_in(pytester.path / "m.engine", "static")
    pytester.makepyfile(test_own="def test_own(): pass")


@pytest.fixture
def run_users_test(pytester):
    """Run a user's test file against the models a (relu) and b (two-profiles)."""
    stand_in(pytester.path / "a.engine", "relu")
    stand_in(pytester.path / "b.engine", "two-profiles")

    def run(source, *arguments):
        pytester.makepyfile(test_user=f"import pytest\n{source}")
        return pytester.runpytest("-p", "support.replay", "-v", "-rs", *arguments)

    run("", "--trt-engine=.", "--trt-update")
    return run


@pytest.fixture
def in_actions(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"
