"""How a command ends, and what it leaves behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.commands import TRTEXEC, builder
from support.machine import needs_rtx

from pytest_trt.recorder import running

pytestmark = needs_rtx
REAL = b"ptrt and the rest of a plan"
DAEMON = "setsid sh -c 'trap \"\" TERM; echo $$ > pid.new; mv pid.new pid; exec sleep 600' &"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(team):
    try:
        status = Path(f"/proc/{int((team.path / 'pid').read_text())}/stat").read_text()
    except OSError:
        return False
    return status.rpartition(")")[2].split()[0] != "Z"


def stand_ins(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if b"Not a TensorRT plan" in path.read_bytes()]


@pytest.mark.parametrize(
    "command",
    [
        "python build.py",
        f"rm -f m.engine; {TRTEXEC}",
        f"{TRTEXEC.replace('m.engine', 'tmp')} && mv tmp m.engine",
        f"{TRTEXEC} && base64 m.engine > tmp && mv tmp m.engine",
        f"{TRTEXEC}; exit 1",
    ],
)
@pytest.mark.parametrize("existing", [True, False])
def test_the_engine_is_as_it_was_afterwards(team, command, existing):
    engine = team.path / "m.engine"
    if existing:
        engine.write_bytes(REAL)
        engine.chmod(0o640)
        os.utime(engine, (1e9, 1e9))
    team.configure(command)
    team.run()
    assert stand_ins(team.path) == []
    assert engine.exists() == existing
    if existing:
        assert engine.read_bytes() == REAL
        assert (engine.stat().st_mtime, engine.stat().st_mode & 0o777) == (1e9, 0o640)


def test_engines_that_no_model_names_are_safe_too(team, tmp_path):
    others = [team.path / "copy.plan", team.path / "weights.bin", tmp_path / "outside.engine"]
    for path in others:
        path.write_bytes(REAL)
    names = [*map(str, others[1:]), "new.bin"]
    also = f"for name in {names}: open(name, 'wb').write(open('m.engine', 'rb').read())"
    team.write("build.py", builder() + also)
    team.configure("python build.py && cp m.engine copy.plan && cp m.engine new.trt")
    team.update()
    assert [path.read_bytes() for path in others] == [REAL] * 3
    assert stand_ins(team.path) == []


@pytest.mark.parametrize(
    "copy",
    [
        "cp m.engine $OUT/m.bin",
        "mv m.engine $OUT/m.bin",
        "install -D m.engine $OUT/m.bin",
        "cp m.engine m.bin; cp -t $OUT m.bin",
        "mkdir d; cp m.engine d/m.plan; cp -r d/. $OUT",
        "rm $OUT/m.plan",
    ],
)
def test_a_shell_may_copy_the_engine_anywhere(team, tmp_path, copy):
    files = {tmp_path / "m.bin": bytes(3 << 20), tmp_path / "m.plan": REAL}
    for path, data in files.items():
        path.write_bytes(data)
    team.configure(f"OUT={tmp_path}; {TRTEXEC} && cp m.engine new.bin && {copy}; {TRTEXEC}")
    team.update()
    assert [path.read_bytes() == data for path, data in files.items()] == [True, True]
    assert stand_ins(team.path) == []


def test_another_engine_that_is_rebuilt_meanwhile_stays(team):
    (team.path / "other.engine").write_bytes(REAL)
    team.configure(f"{TRTEXEC}; echo newer > other.engine")
    team.update()
    assert (team.path / "other.engine").read_text() == "newer\n"


def test_an_engine_behind_a_link_is_safe(team):
    (team.path / "v1.bin").write_bytes(REAL)
    (team.path / "m.engine").symlink_to("v1.bin")
    team.update()
    assert (team.path / "m.engine").is_symlink()
    assert (team.path / "v1.bin").read_bytes() == REAL


def test_what_else_the_command_writes_stays(team):
    team.write("notes.txt", "old")
    team.write("build.py", builder() + "open('notes.txt', 'w').write('new')")
    team.update()
    assert (team.path / "notes.txt").read_text() == "new"


def test_a_timeout_ends_all_that_the_command_started(team):
    team.configure(f"{DAEMON} until test -f pid; do sleep 0.01; done; echo stuck; sleep 600")
    finding = team.run("--trt-timeout=4").finding("command-failed")
    assert "was stopped" in finding["message"]
    assert finding["log"] == ["stuck"]
    assert not is_running(team)


@pytest.fixture
def interrupted(team):
    """Return pytest, at a moment when a stand-in has replaced the engine."""
    (team.path / "m.engine").write_bytes(REAL)
    team.configure(f"{TRTEXEC}; echo $PPID > supervisor; {DAEMON} sleep 600")
    words = [sys.executable, "-m", "pytest", "--trt", "--trt-gpu=optional"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for((team.path / "pid").exists)
        yield process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_restores_the_engine(team, interrupted, number):
    os.killpg(interrupted.pid, number)
    interrupted.wait()
    if number == signal.SIGKILL:
        wait_for(lambda: (team.path / "m.engine").read_bytes() == REAL)
    assert (team.path / "m.engine").read_bytes() == REAL
    assert not is_running(team)


def test_if_the_supervisor_is_killed_too_the_next_run_restores_the_engine(team, interrupted):
    supervisor = int((team.path / "supervisor").read_text())
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    interrupted.send_signal(signal.SIGSTOP)
    for pid in (supervisor, interrupted.pid, *children, (team.path / "pid").read_text()):
        os.killpg(int(pid), signal.SIGKILL)
    assert stand_ins(team.path) == ["m.engine"]
    team.configure("true")
    team.run()
    assert (team.path / "m.engine").read_bytes() == REAL


def test_a_long_command_shows_its_last_line(team, monkeypatch):
    monkeypatch.setattr(running, "QUIET_SECONDS", 0.2)
    team.configure(r"printf '10%%\r\033[1m20%%\033[0m'; sleep 1")
    assert " s: 20%" in team.run().output


def test_a_secret_of_the_environment_is_not_reported(team, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abcdefghij")
    team.configure("set -x; false --token $HF_TOKEN")
    assert team.run().finding("command-failed")["log"] == ["+ false --token ***"]
