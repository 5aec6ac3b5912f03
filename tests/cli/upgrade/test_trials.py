import os
import sys

import pytest
from support.commands import TRTEXEC

from pytest_trt.cli.upgrade import trials
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.files.headers import read_header
from pytest_trt.selection.choice import select
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project


@pytest.fixture
def trial(team, tmp_path_factory):
    def run(command, python=None):
        team.configure(command)
        (model,) = select(Projects(load_project(team.path)), Options(configured=True))
        runs = trials.Trials(tmp_path_factory.mktemp("trials"), None, team.path)
        return runs.run(model, python=python)

    return run


def test_an_engine_at_an_absolute_path_is_put_back(team, trial):
    team.write("m.engine", "today's")
    done = trial(f"printf new > {team.path}/m.engine")
    assert done.model.path.read_text() == "new"
    assert (team.path / "m.engine").read_text() == "today's"


def test_the_copy_has_no_engine_and_no_write_reaches_the_project(team, trial):
    for name in ("m.engine", "src/a.py", *(f"data/{number}" for number in range(600))):
        team.write(name, "today's")
    os.truncate(team.path / "data/0", 9 << 20)
    (team.path / "link").symlink_to(team.path / "src/a.py")
    done = trial("test ! -e m.engine && echo new | tee link m.onnx m.engine data/{0,1,new}")
    assert done.run.status == 0
    assert (team.path / "src/a.py").read_text() == "today's"
    assert read_header(team.path / "m.onnx").kind == "onnx"
    assert (team.path / "data/0").stat().st_size == 9 << 20
    assert (team.path / "data/1").read_text() == "today's"
    assert not (team.path / "data/new").exists()


def test_git_changes_only_the_copy(team, trial, git):
    git("init", "-b", "main")
    git.commit()
    assert trial("git checkout -b other").run.status == 0
    assert "main" in (team.path / ".git/HEAD").read_text()


@pytest.mark.builder
def test_another_environment_has_its_own_python_and_not_todays_trtexec(team, trial, tmp_path):
    programs = {"new/python3.99": f'MARK=new exec {sys.executable} "$@"', "old/trtexec": "exit 9"}
    for name, text in programs.items():
        team.write(name, f"#!/bin/sh\n{text}\n")
        (team.path / name).chmod(0o755)
    variables = {**os.environ, "PATH": f"{team.path}/old:{os.environ['PATH']}"}
    new = team.path / "new"
    python = Interpreter(f"{new}/python3.99", tuple(sys.path), variables, (str(new),))
    done = trial(f"""python -c 'import os; os.environ["MARK"]' && {TRTEXEC}""", python)
    assert done.failure is None
    assert read_header(done.model.path).kind == "engine"
