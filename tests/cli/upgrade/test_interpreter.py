import os
import sys

import pytest

from pytest_trt.cli.upgrade.interpreter import other_python
from pytest_trt.facts.base import UsageError


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def with_tensorrt(folder):
    folder.mkdir()
    (folder / "tensorrt.py").touch()
    return folder


def test_a_script_gives_its_variables_and_todays_tensorrt_stays_out(tmp_path, monkeypatch):
    old, new = with_tensorrt(tmp_path / "old"), with_tensorrt(tmp_path / "new")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join((str(old), str(tmp_path / "src"))))
    text = f'echo hello; PYTHONPATH={new}:$PYTHONPATH MARK=1 exec {sys.executable} "$@"'
    python, library = other_python(script(tmp_path / "python", text), tmp_path)
    assert library == "tensorrt"
    assert python.variables["MARK"] == "1"
    assert python.path[1:3] == (str(new), str(tmp_path / "src"))
    assert str(old) not in python.path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be run: No such file"),
        ("echo broken >&2", "does not start Python 3(.|\n)*It said: broken"),
        (f'exec {sys.executable} -I -S "$@"', "has no module tensorrt or tensorrt_rtx"),
        (f'PYTHONPATH=new exec {sys.executable} -S "$@"', "lacks ml_dtypes, msgspec, numpy"),
    ],
)
def test_an_environment_that_will_not_do_says_why(pytester, text, message):
    with_tensorrt(pytester.path / "new")
    path = script(pytester.path / "python", text) if text else "./absent"
    with pytest.raises(UsageError, match=message):
        other_python(path, pytester.path)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("", "it is empty"),
        ("./venv", "it is a folder"),
        ("build.py", "it is not an executable file"),
        ("crlf", "it is not on PATH"),
        ("./crlf", "not CRLF"),
    ],
)
def test_what_cannot_be_started_says_why(pytester, given, reason):
    pytester.mkdir("venv")
    (pytester.path / "build.py").touch()
    (pytester.path / "crlf").write_bytes(b"#!/bin/sh\r\n")
    (pytester.path / "crlf").chmod(0o755)
    with pytest.raises(UsageError, match=reason):
        other_python(given, pytester.path)
