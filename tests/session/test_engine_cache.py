"""The cache of built engines."""

import shutil

import pytest
from support import zoo
from support.machine import needs_rtx


def cached(verdict):
    return verdict.data["checks"][1]["note"].startswith("found in the cache")


@needs_rtx
class TestEngineCache:
    def test_the_key(self, pytester, check_onnx):
        assert cached(check_onnx("--verbose --saveEngine=elsewhere.engine"))
        assert not cached(check_onnx("--noTF32"))
        zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
        assert not cached(check_onnx())
        pytester.makeconftest("def pytest_trt_prepare_runtime(): pass")
        assert [cached(check_onnx()), cached(check_onnx())] == [False, True]

    def test_a_damaged_entry_is_built_again(self, check_onnx, cached_engines):
        (plan,) = cached_engines()
        plan.write_bytes(plan.read_bytes()[:-1] + b"?")
        assert [cached(check_onnx()), cached(check_onnx())] == [False, True]

    def test_the_size_is_bounded(self, check_onnx, cached_engines, monkeypatch):
        monkeypatch.setenv(
            "PYTEST_TRT_CACHE_GIB", f"{cached_engines()[0].stat().st_size * 2.5 / 2**30:.12f}"
        )
        for level in range(3):
            check_onnx(f"--builderOptimizationLevel={level}")
        assert len(cached_engines()) == len(list(cached_engines()[0].parent.glob("*.json"))) == 2
        assert cached(check_onnx("--builderOptimizationLevel=2"))

    def test_a_cache_that_cannot_be_written_only_costs_time(self, check_onnx, monkeypatch):
        monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "m.onnx/cache")
        assert check_onnx().status == 0

    def test_one_build_across_xdist_workers(self, pytester, check_onnx):
        pytester.makeconftest("""
            def pytest_trt_prepare_runtime(trt):
                real = trt.Builder.build_serialized_network
                def counted(*arguments):
                    with open("builds", "a") as file:
                        file.write("x")
                    return real(*arguments)
                trt.Builder.build_serialized_network = counted
        """)
        for name in "ab":
            shutil.copy("m.onnx", f"{name}.onnx")
        assert check_onnx("", "--trt-onnx=.", "--trt-update", "-n", "3", isolated=True).status == 0
        assert (pytester.path / "builds").read_text() == "x"


@pytest.mark.gpu
@pytest.mark.builder
def test_a_build_is_cached_and_the_checked_file_is_saved(pytester, gate):
    spec = zoo.HEALTHY["shared-dimension"]
    spec.save(pytester.path / "m.onnx")
    flags = f"{spec.flags} --memPoolSize=workspace:1G --noTF32"
    options = ("--trt-onnx=m.onnx", "--trt-save=out", f"--trt-build=trtexec --onnx=m.onnx {flags}")
    first, second = gate(*options, "--trt-update"), gate(*options)
    assert (first.data["verdict"], second.data["verdict"]) == ("passed", "passed")
    notes = [verdict.data["checks"][1]["note"].partition(";")[0] for verdict in (first, second)]
    assert notes == ["built", "found in the cache"]
    assert first.data["saved"] == second.data["saved"] != []
    assert gate("--trt-engine=out/m.engine").errors == []
