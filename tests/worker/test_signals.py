"""Ctrl-C, SIGTERM and a killed worker, with real processes and real builds."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import zoo

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
PYTEST += ["--trt-onnx=m.onnx", "--trt-gpu=optional"]
STUCK_IN_A_BUILD = """
import os, pathlib, time

def pytest_trt_prepare_runtime(trt):
    def stuck(*arguments):
        pathlib.Path("pid").write_text(str(os.getpid()))
        time.sleep(600)
    trt.Builder.build_serialized_network = stuck
"""


@pytest.fixture
def model(pytester):
    return zoo.Spec(zoo.DENSE, weights=(256, 256)).save(pytester.path / "m.onnx")


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink() == folder and int(link.parent.name) != os.getpid():
                found.append(link.parent.name)
    return found


@pytest.mark.builder
class TestSignals:
    @pytest.fixture
    def stuck(self, pytester, model, tmp_path, monkeypatch):
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        pytester.makeconftest(STUCK_IN_A_BUILD)

        def start(*arguments):
            process = subprocess.Popen(
                [*PYTEST, "--trt-update", "--trt-report=r.json", *arguments],
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                start_new_session=True,
            )
            wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
            return process

        return start

    @pytest.mark.parametrize(
        "workers", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["serial", "xdist"]
    )
    @pytest.mark.parametrize("how", ["ctrl-c", "sigterm"])
    def test_nothing_is_left(self, pytester, stuck, tmp_path, how, workers):
        cache, process = Path(os.environ["PYTEST_TRT_CACHE_DIR"]), stuck(*workers)
        assert list(cache.glob("engines/*.partial.plan"))
        if how == "ctrl-c":  # A terminal sends it to the whole group.
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.terminate()
        assert process.wait(90) == pytest.ExitCode.INTERRUPTED
        wait_for(lambda: not processes_in(pytester.path))
        left = [path for top in (cache, tmp_path) for path in top.rglob("*") if path.is_file()]
        assert [path for path in left if path.suffix != ".lock"] == []
        for path in left:
            with path.open() as stream:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert not list(pytester.path.rglob("*.tmp"))
        assert json.loads(Path("r.json").read_text())["verdict"] == "failed"

    def test_a_worker_that_is_killed_is_one_failure(self, stuck):
        process = stuck()
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        assert process.wait(90) == pytest.ExitCode.TESTS_FAILED
        (finding,) = json.loads(Path("r.json").read_text())["findings"]
        assert (finding["rule"], "signal 9" in finding["message"]) == ("worker-crashed", True)
