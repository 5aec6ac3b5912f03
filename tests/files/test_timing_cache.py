"""Timing-cache files under their lock, and what needs TensorRT 10.8, on the double."""

import fcntl
import json
import multiprocessing
import os
import subprocess
import sys

import pytest
from support import zoo
from support.machine import needs_rtx
from support.plans import ROOT, public

from pytest_trt import TimingCacheError
from pytest_trt.files import timing_cache


def cache_bytes(entries, gpu="this"):
    """Return a cache with a real header, and the double's content."""
    body = b"\x18\x80\x01\x00" + json.dumps([gpu, entries]).encode()
    return b"ptrt\xef\0\0\0" + len(body).to_bytes(8, "little") + bytes(4) + body


def entries(data):
    return json.loads(data[24:])[1] if data else {}


def add(path, writer, die=False):
    if die:
        os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
    for round in range(5):
        key = f"{writer}.{round}"
        timing_cache.update(path, lambda stored, key=key: cache_bytes(entries(stored) | {key: 1}))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sixteen_writers_and_a_killed_one_lose_nothing(tmp_path):
    path, fork = tmp_path / "t.cache", multiprocessing.get_context("fork")
    writers = [fork.Process(target=add, args=(path, index, index == 8)) for index in range(17)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8 + [-9] + [0] * 8
    assert len(entries(timing_cache.read(path))) == 16 * 5


def test_the_lock_is_the_one_that_trtexec_and_polygraphy_take(tmp_path):
    theirs = (
        f"import fcntl; fcntl.lockf(open('t.cache.lock', 'wb+'), {fcntl.LOCK_EX | fcntl.LOCK_NB})"
    )

    def they_get_it():
        return subprocess.run([sys.executable, "-c", theirs], cwd=tmp_path).returncode == 0

    during = []
    timing_cache.update(tmp_path / "t.cache", lambda stored: during.append(they_get_it()) or stored)
    assert (during, they_get_it()) == ([False], True)


@pytest.mark.parametrize("name", ["ser239-openrlhf.cache", "ser243-trt11.2-gb300-bark.cache"])
def test_real_caches_whole_and_cut(pytester, command, name):
    data, path = public(f"timing-caches/{name}").read_bytes(), pytester.path / "t.cache"
    path.write_bytes(data)
    verdict = command("cache", "info", path)
    assert (verdict.status, verdict.data["entries"]) == (2, None)
    assert "--header-only" in verdict.data["findings"][0]["remedy"]
    assert command("cache", "info", "--header-only", path).status == 0
    assert name[3:6] in verdict.data["file"]["description"]
    assert command("cache", "diff", path, path).status == 0
    assert command("cache", "merge", path, "-o", "out.cache").status == 2
    assert not (pytester.path / "out.cache").exists()

    path.write_bytes(data[:-9])
    assert command("cache", "info", path).errors == ["timing-cache-unusable"]
    with pytest.raises(TimingCacheError, match="damaged"):
        timing_cache.update(path, lambda stored: data)
    assert path.read_bytes() == data[:-9]


@needs_rtx
class TestOnTheDouble:
    def test_the_fixtures(self, pytester):
        pytester.makepyfile(test_users=(ROOT / "tests/users/timing_caches.py").read_text())
        result = pytester.runpytest_subprocess("-p", "support.double", "-W", "error")
        assert result.parseoutcomes().keys() == {"passed"}

    def test_the_tactics_check(self, pytester, gate, monkeypatch):
        zoo.CONVOLUTION.save(pytester.path / "m.onnx")

        def check(mode, *arguments):
            (pytester.path / "pytest-trt.toml").write_text(f'models.m.tactics = "{mode}"')
            options = ("--trt-onnx=m.onnx", f"--trt-build={zoo.CONVOLUTION.flags}", "-k", "tactics")
            return gate("-p", "support.double", *options, *arguments, isolated=True)

        verdict = check("compare", "--trt-update")
        assert "node_of_c, which TensorRT's log leaves out" in verdict.gaps["m.onnx::tactics"]
        monkeypatch.setenv("FASTEST_TACTIC", "2")
        monkeypatch.setenv("PYTEST_TRT_CACHE_GIB", "0")
        verdict = check("compare")
        assert (verdict.status, verdict.rules()) == (0, ["tactic-changed"])
        assert check("replay").rules() == []


@needs_rtx
def test_the_cache_commands_on_the_double(pytester):
    one, two, three = (f"0x{digit * 32}" for digit in "123")
    (pytester.path / "a").write_bytes(cache_bytes({one: [1, 0.5], two: [1, 0.5]}))
    (pytester.path / "b").write_bytes(cache_bytes({two: [2, 0.5], three: [1, 0.5]}))
    (pytester.path / "foreign").write_bytes(cache_bytes({}, gpu="another"))

    def cache(*arguments):
        program = "from support import double; double.install(); import pytest_trt.__main__"
        result = pytester.run(sys.executable, "-c", program, "cache", *arguments, "--format=json")
        return result.ret, json.loads(str(result.stdout))

    status, diff = cache("diff", "a", "b")
    assert (status, diff["removed"], diff["changed"], diff["added"]) == (0, [one], [two], [three])
    assert cache("merge", "a", "b", "-o", "out")[0] == 0
    assert cache("info", "out")[1]["entries"] == 3
    before = (pytester.path / "foreign").read_bytes()
    status, refused = cache("merge", "a", "-o", "foreign")
    assert (status, (pytester.path / "foreign").read_bytes()) == (1, before)
    assert "another GPU" in refused["findings"][0]["message"]
    assert cache("merge", "foreign", "-o", "out")[0] == 1
    assert cache("merge", "foreign", "-o", "out", "--ignore-mismatch")[0] == 0


@needs_rtx
def test_secrets_and_precision_flags_on_the_double(pytester):
    zoo.relu().save(pytester.path / "m.onnx")
    pytester.makepyfile(f"""
        import pytest
        from pytest_trt import UsageError

        def test_it(trt_builder):
            line = "{zoo.BATCH} --remoteAutoTuningConfig=ssh://me:secret@board"
            config = trt_builder.build("m.onnx", line).config
            assert config.settings["remote_auto_tuning_config"] == "ssh://***@board"
            assert "secret" not in config.to_json()
            with pytest.raises(UsageError, match="would do nothing"):
                trt_builder.build("m.onnx", line + " --fp16")
    """)
    pytester.runpytest_subprocess("-p", "support.double").assert_outcomes(passed=1)
