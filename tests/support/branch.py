"""The `branch` fixture: a git repository with a change that breaks a recorded engine."""

import pytest

from support.replay import stand_in

ENGINE = "--trt-engine=m.engine"
AGAINST = (ENGINE, "--trt-against=main")


def waiver(rule="dimension-frozen", expires="2999-01-01", model="m", tensor=""):
    tensor = tensor and f'tensor = "{tensor}"\n'
    head = f'[[waivers]]\nmodel = "{model}"\nrule = "{rule}"\n'
    return f'{head}{tensor}reason = "agreed"\nexpires = {expires}\n'


@pytest.fixture
def replayed(gate):
    return lambda *arguments: gate(*arguments, replay=True)


@pytest.fixture
def branch(pytester, replayed, git):
    """A repository whose main has a dynamic model, on a branch where its batch is frozen."""
    git("init", "-b", "main")
    (pytester.path / "pytest-trt.toml").write_text("")
    stand_in(pytester.path / "m.engine", "relu")
    replayed(ENGINE, "--trt-update")
    git.commit()
    git("switch", "-c", "change")
    stand_in(pytester.path / "m.engine", "static")
    return pytester.path


@pytest.fixture
def configure_branch(branch):
    return (branch / "pytest-trt.toml").write_text
