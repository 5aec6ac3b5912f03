"""Timing caches with real entries, through the gate and the commands."""

import pytest
from support import machine, zoo

from pytest_trt.rules.failures.load import version_parts


@pytest.fixture
def build(pytester, gate, monkeypatch):
    machine.require("full TensorRT")
    monkeypatch.setenv("PYTEST_TRT_CACHE_GIB", "0")  # Every run builds.
    for size in range(2, 5):
        x, z, y = (f"float[{size},3,4,4] {name}" for name in "xzy")
        graph = f"({x}, {z}) => ({y}) {{ y = Add(x, z) }}"
        zoo.Spec(graph).save(pytester.path / f"{size}.onnx")

    def run(models, cache, *arguments):
        options = (f"--trt-onnx={models}", f"--trt-timing-cache={cache}", "-k", "build")
        verdict = gate(*options, *arguments, isolated=True)
        assert (verdict.status, verdict.rules()) == (0, []), verdict.output
        return (pytester.path / cache).stat().st_size

    return run


@pytest.mark.gpu
@pytest.mark.builder
def test_concurrent_writers_lose_nothing(build):
    together = build("*.onnx", "shared.cache", "-n", "3")
    assert build("*.onnx", "shared.cache", "-n", "3") == together
    assert together > build("2.onnx", "one.cache")


@pytest.mark.gpu
@pytest.mark.builder
def test_the_commands(pytester, command, build):
    sizes = [build(f"{size}.onnx", f"{size}.cache") for size in (2, 3)]
    assert command("cache", "merge", "2.cache", "3.cache", "-o", "both.cache").status == 0
    whole = (pytester.path / "both.cache").read_bytes()
    assert len(whole) > max(sizes)

    info = command("cache", "info", "both.cache", text=True)
    assert (info.status, "usable on this machine" in info.output) == (0, True)
    diff = command("cache", "diff", "2.cache", "both.cache")
    if version_parts(machine.installed().version) < (10, 8):
        assert (diff.status, "needs TensorRT 10.8" in diff.output) == (2, True)
    else:
        assert (diff.data["removed"], bool(diff.data["added"])) == ([], True)

    (pytester.path / "both.cache").write_bytes(whole[:-9])
    assert command("cache", "merge", "2.cache", "-o", "both.cache").errors == [
        "timing-cache-unusable"
    ]
    assert (pytester.path / "both.cache").read_bytes() == whole[:-9]
