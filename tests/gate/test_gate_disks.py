"""Signals, a full disk and a read-only checkout, with real processes and real builds."""

import contextlib
import fcntl
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest
from support import zoo
from support.replay import stand_in

from pytest_trt import UsageError
from pytest_trt.trtexec import flags, parse_flags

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


@pytest.mark.builder
class TestDisks:
    """Mounts in a namespace of their own bind root too, which permissions would not."""

    @pytest.fixture
    def mounted(self, pytester, model):
        probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."]
        if not shutil.which("unshare") or subprocess.call(probe):
            pytest.skip("needs user namespaces")

        def run(before, *arguments, after="true"):
            script = f'{before} && cd "$PWD" && {shlex.join([*PYTEST, *arguments])}'
            done = pytester.run("unshare", "-rm", "sh", "-c", f"{script}; s=$?; {after}; exit $s")
            output = f"{done.stdout}\n{done.stderr}"
            assert "Traceback" not in output
            assert "Error" not in output
            return done.ret, output

        return run

    def full(self, folder):
        return f"mkdir -p {folder} && mount -t tmpfs -o size=8k none {folder}"

    def test_no_room_for_the_engine(self, mounted, monkeypatch):
        monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "cache")
        status, output = mounted(
            self.full("cache"), "--trt-update", after="find cache -size +0 -type f"
        )
        assert (status, "m: disk-unusable (error)" in output, "1 failed" in output) == (
            1,
            True,
            True,
        )
        assert "No space left on device" in output
        assert ".plan" not in output

    def test_no_room_for_the_snapshot_the_report_or_the_saved_engine(self, mounted):
        assert mounted("true", "--trt-update")[0] == 0
        before = Path("trt-snapshots/m.json").read_text()
        fill = f"{self.full('out')} && cp trt-snapshots/m.json out && (cat m.onnx >out/fill; true)"
        kept = "ls -A out >listing; cp out/m.json kept"
        for option, words in [
            (
                ["--trt-snapshot-dir=out", "--trt-update", "--trt-build=--noTF32"],
                "snapshot-not-written",
            ),
            (["--trt-report=out/r.html"], "A report cannot be written"),
            (["--trt-save=out"], "save-failed"),
        ]:
            status, output = mounted(fill, *option, after=kept)
            assert (status, words in output) == (1, True), output
            assert (Path("listing").read_text().split(), Path("kept").read_text()) == (
                ["fill", "m.json"],
                before,
            )

    def test_a_read_only_checkout_and_cache(self, mounted, monkeypatch):
        monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "cache")
        assert mounted("true", "--trt-update")[0] == 0
        frozen = 'mount --bind "$PWD" "$PWD" && mount -o remount,bind,ro "$PWD"'
        assert mounted(frozen)[0] == 0
        status, output = mounted(frozen, "--trt-update", "--trt-build=--noTF32")
        assert (status, "cannot be written: Read-only file system" in output) == (1, True)


@pytest.mark.parametrize("pattern", ["v", "v/*/m.engine", "**/*.engine"])
def test_a_folder_that_cannot_be_read_is_not_passed_over(pytester, pattern):
    # Without its capabilities, root has to mind a file's mode too.
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if plain and subprocess.call([" ".join([*plain, "true"])], shell=True):
        pytest.skip("root cannot give up its capabilities here")
    for folder in ("1", "2", "lost+found"):
        stand_in(pytester.path / f"v/{folder}/m.engine", "relu")
    command = [*plain, sys.executable, "-m", "pytest", f"--trt-engine=m={pattern}", "--trt-only"]
    try:
        (pytester.path / "v/lost+found").chmod(0)
        assert pytester.run(*command, "--collect-only").ret == 0
        (pytester.path / "v/2").chmod(0)
        done = pytester.run(*command, "--collect-only")
    finally:
        for folder in (pytester.path / "v").iterdir():
            folder.chmod(0o755)
    assert (done.ret, "v/2 cannot be read" in str(done.stderr)) == (4, True)


def test_any_trtexec_line_is_read_or_refused():
    seeded, outcomes = random.Random(0), {True: 0, False: 0}
    source = Path(flags.__file__).read_text() + "--minShapes --optShapes --maxShapes --profile"
    known = sorted(set(re.findall(r"--\w+", source)))
    bits = [
        *"x:,=+-*'\"\\ .\n\0é²٣",
        "1",
        "0",
        "3x4",
        "-1",
        "9" * 5000,
        "1e400",
        "nan",
        "inf",
        "2G",
    ]
    bits += [
        "fp16",
        "chw",
        "int8",
        "workspace",
        "scalar",
        "detailed",
        "ampere+",
        "CUBLAS",
        "~",
        "/",
    ]
    for _ in range(6000):
        words = [
            seeded.choice(known) + "=" * (n > 0) + "".join(seeded.choices(bits, k=n))
            for n in seeded.choices(range(5), k=seeded.randint(1, 2))
        ]
        try:
            options = parse_flags(" ".join(words))
        except UsageError:
            outcomes[False] += 1
        else:
            outcomes[True] += 1
            protocol_safe(options)
    assert min(outcomes.values()) > 300


def protocol_safe(options):
    """What is read has to reach the worker as it is."""
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(options), type=type(options)) == options
