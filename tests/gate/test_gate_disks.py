"""A full disk and a read-only checkout, with real processes and real builds."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import zoo

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
PYTEST += ["--trt-onnx=m.onnx", "--trt-gpu=optional"]


@pytest.fixture
def model(pytester):
    return zoo.Spec(zoo.DENSE, weights=(256, 256)).save(pytester.path / "m.onnx")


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
