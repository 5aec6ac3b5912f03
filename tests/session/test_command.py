"""When a command runs, and when it need not."""

import shutil

import pytest
from support.commands import TRTEXEC, table
from support.machine import needs_rtx
from support.verdicts import note

pytestmark = needs_rtx
COUNTED = "echo >> runs; bash build.sh"


def runs(team):
    return len((team.path / "runs").read_text())


@pytest.fixture
def counted(team):
    team.write("build.sh", TRTEXEC)
    team.write("src/layers.py", "")
    team.configure(COUNTED, 'depends = ["src"]')
    team.update()
    return team


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_models_that_share_a_command_run_it_once_and_each_gets_its_own_build(team, options):
    other = TRTEXEC.replace("m.engine", "n.engine").replace("8x4", "5x4")
    team.write("build.sh", f"{TRTEXEC}\n{other}")
    team.write("pytest-trt.toml", table(COUNTED) + table(COUNTED, "n", "n.engine"))
    assert team.run("--trt-update", *options, isolated=True).errors == []
    assert runs(team) == 1
    assert '"max": [8, 4]' in (team.path / "trt-snapshots/m.json").read_text()
    assert '"max": [5, 4]' in (team.path / "trt-snapshots/n.json").read_text()


def test_with_no_depends_every_run_builds(counted):
    counted.configure(COUNTED)
    counted.run()
    assert runs(counted) == 2


def test_an_unchanged_build_is_not_run_again(counted):
    (counted.path / "src/layers.py").touch()
    assert counted.run().errors == []
    assert runs(counted) == 1


@pytest.mark.parametrize("file", ["src/layers.py", "src/deep/new.py", "build.sh", "m.onnx"])
def test_a_changed_source_or_script_or_model_builds_again(counted, file):
    (path := counted.path / file).parent.mkdir(exist_ok=True)
    with path.open("ab") as stream:
        stream.write(b"2\x01#" if file == "m.onnx" else b"\n")
    counted.run()
    assert runs(counted) == 2


def test_a_deleted_source_builds_again(counted):
    counted.write("src/more.py", "")
    counted.run()
    (counted.path / "src/more.py").unlink()
    counted.run()
    assert runs(counted) == 3


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("python -m tools.cli", "tools/sizes.py", f"LINE = {TRTEXEC!r}"),
        ("cd tools && sh b.sh", "tools/b.sh", f"cd ..; {TRTEXEC}"),
        ("bash outer.sh", "tools/b.sh", f"line='{TRTEXEC}'"),
        ("make -B", "Makefile", f"all:\n\t{TRTEXEC}\n"),
    ],
)
def test_code_that_the_command_runs_counts_without_being_listed(team, command, file, text):
    if command.startswith("make") and not shutil.which("make"):
        pytest.skip("needs make")
    team.write("tools/cli.py", "import os; from tools.sizes import LINE; os.system(LINE)")
    team.write("outer.sh", ". tools/b.sh; $line")
    team.write(file, text)
    team.configure(command, 'depends = ["m.onnx"]')
    team.update()
    reused = team.run()
    assert note(reused, "build").startswith("nothing has changed")
    assert "the command is not run" in reused.output
    team.write(file, text.replace("8x4", "4x4 "))
    assert "profile-narrowed" in team.run().errors


def test_a_failure_is_not_kept(counted):
    counted.configure(f"{COUNTED}; test -f $HOME/never-there", 'depends = ["src"]')
    counted.run()
    assert counted.run().errors == ["command-failed"]
    assert runs(counted) == 3


def test_depends_that_matches_nothing_is_an_error(counted):
    counted.configure(COUNTED, 'depends = ["scr/*.py"]')
    assert "scr/*.py" in counted.run().finding("usage-error")["message"]


def test_it_runs_with_no_cache_folder(team, monkeypatch):
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "/dev/null/cache")
    assert team.update()["profile_count"] == 1
