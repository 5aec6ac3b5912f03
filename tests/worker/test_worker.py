"""Damaged plans, a full GPU and leaks."""

import contextlib
import random
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from support import machine, plans, zoo
from support.faulty_models import MODELS

from pytest_trt.worker.gpu_lock import gpu_lock

pytestmark = [pytest.mark.gpu, pytest.mark.builder]

HOG = """
import sys
from pytest_trt.runtime import cuda
cuda.find_device(), cuda.activate()
cuda.call("cuMemAlloc", cuda.free_memory() - int(sys.argv[1]))
print("ready", flush=True)
sys.stdin.read()
"""
UUID = "from pytest_trt.runtime import cuda; cuda.find_device(); print(cuda.device_uuid())"


@pytest.fixture
def alone(tmp_path, monkeypatch):
    """Keep the other tests off the GPU. The runs under test meet in another folder."""

    @contextlib.contextmanager
    def hold(leaving=None):
        uuid = subprocess.check_output([sys.executable, "-c", UUID], text=True).strip()
        with gpu_lock(uuid).hold(alone=True), contextlib.ExitStack() as stack:
            monkeypatch.setenv("TMPDIR", str(tmp_path))
            if leaving is not None:
                command, pipe = [sys.executable, "-c", HOG, str(leaving)], subprocess.PIPE
                hog = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
                assert hog.stdout.readline() == b"ready\n"
            yield

    return hold


def test_a_hundred_damaged_plans_fail_no_intact_one(pytester, gate):
    whole, seeded = zoo.CONVOLUTION.build(pytester.path / "m.engine").read_bytes(), random.Random(0)
    for index in range(100):
        flipped = bytearray(whole)
        for _ in range(8):
            flipped[seeded.randrange(64, len(whole))] ^= 1 << seeded.randrange(8)
        cut = whole[: seeded.randrange(len(whole))]
        data = (
            cut if index % 10 == 0 else flipped if index % 2 else plans.damaged(whole, index / 100)
        )
        (pytester.path / f"{index}.plan").write_bytes(data)
        (pytester.path / f"{index}z.plan").write_bytes(whole)  # The next in the same worker.
    # They must never be run.
    verdict = gate(
        "--trt-engine=*.plan", "-k", "load", "--trt-timeout=15", "-n", "8", isolated=True
    )
    failed, passed = verdict.ids("failed"), verdict.ids("passed")
    assert (len(failed + passed), sum("z.plan" in id for id in passed)) == (200, 100)
    assert len(verdict.errors) == len(failed) > 10
    assert set(verdict.errors) <= {
        *("load-failed", "worker-crashed", "worker-timed-out", "file-truncated"),
        *("gpu-memory-exhausted", "version-mismatch", "device-mismatch", "plugin-missing"),
    }
    assert ".py:" not in verdict.output.partition("FAILURES")[2]
    print("verdicts:", len(passed), "loaded;", Counter(verdict.errors))


def test_a_full_gpu_and_workers_that_share_one(pytester, gate, alone):
    machine.require("TensorRT-RTX")  # Full TensorRT would time this product for many minutes.
    large = MODELS["heavy"]
    plan = zoo.Spec(large.graph.replace("4096", "12288")).build(pytester.path / "0.engine")
    for name in "12":
        (pytester.path / f"{name}.engine").write_bytes(plan.read_bytes())
    pytester.makeconftest("""
        import time
        def pytest_trt_prepare_runtime(model):
            with open("starts", "a") as log:
                log.write(model)
        def pytest_trt_check():
            time.sleep(2)  # With the engine loaded.
    """)
    with alone(leaving=3 << 30):  # Which one of them fits in.
        verdict = gate("--trt-engine=.", "--trt-update", "-n", "3", isolated=True)
    assert verdict.data["verdict"] == "passed", verdict.output
    assert len((pytester.path / "starts").read_text()) > 3


def test_a_gpu_that_another_program_has_filled(pytester, gate, alone):
    MODELS["heavy"].build(pytester.path / "m.engine")
    MODELS["relu"].save(pytester.path / "z.onnx")
    with alone(leaving=50 << 20):
        options = ("--trt-engine=m.engine", "--trt-onnx=z.onnx", f"--trt-build={zoo.BATCH}")
        verdict = gate(*options, "--trt-update", isolated=True)
    assert verdict.errors == ["gpu-memory-exhausted"] * 2
    assert verdict.ids("failed")[0] == "m.engine::load"


def test_a_worker_that_goes_from_engine_to_engine_frees_each(pytester, gate, alone):
    plan = MODELS["dense-grown"].build(pytester.path / "0.engine")  # With 25 MiB of weights.
    for index in range(1, 40):
        shutil.copy(plan, f"{index}.engine")
    pytester.makeconftest("""
        from pytest_trt.runtime import cuda
        from pytest_trt.worker import client

        cuda.find_device(), cuda.activate()
        started, real = [], client.Worker
        client.Worker = lambda **given: started.append(None) or real(**given)

        def pytest_trt_check():
            with open("seen", "a") as log:
                print(len(started), cuda.free_memory(), file=log)
    """)
    with alone():
        verdict = gate("--trt-engine=.", "--trt-update", isolated=True)
    seen = [line.split() for line in (pytester.path / "seen").read_text().splitlines()]
    workers, free = zip(*seen, strict=True)
    assert (verdict.status, workers) == (0, ("1",) * 40)
    assert int(free[5]) - int(free[-1]) < 25 << 20


def test_five_hundred_fixture_cycles_leak_nothing(pytester, gate, alone):
    zoo.relu("", "float[64,1024]").build(pytester.path / "m.engine")
    MODELS["dense-grown"].build(pytester.path / "weights.plan")
    pytester.makepyfile("""
        import numpy as np, pytest
        from pytest_trt.runtime import cuda

        free = []

        @pytest.mark.trt("m")
        @pytest.mark.parametrize("cycle", range(520))
        def test_cycle(trt_context, cycle):
            # 256 KiB each way, so that a lost buffer adds up.
            assert trt_context.run(x=np.ones((64, 1024), np.float32))["y"].all()
            free.append(cuda.free_memory())

        @pytest.mark.trt("m")
        def test_nothing_is_lost_that_tensorrt_alone_would_not_lose(trt_engine):
            memory, left = cuda.call("cuMemAlloc", 1 << 19), []
            for _ in free:
                rtx, release = trt_engine._kernels, trt_engine.host.release  # RTX has a cache.
                config = [release.kernel_config(trt_engine.raw, rtx._cache, None)] if rtx else []
                raw = trt_engine.raw.create_execution_context(*config)
                raw.set_tensor_address("x", int(memory))
                raw.set_tensor_address("y", int(memory) + (1 << 18))
                assert raw.execute_async_v3(0) and cuda.is_usable()
                left.append(cuda.free_memory())
                del raw
            ours, bare = free[20] - free[-1], left[20] - left[-1]
            print(f"lost: {ours} bytes, and {bare} by a bare loop")
            assert (len(free), ours <= bare + (2 << 20)) == (520, True)

        @pytest.mark.trt("weights")
        def test_an_engine_frees_its_weights(trt_engine):
            before = cuda.free_memory()
            for _ in range(20):
                trt_engine.reload().close()
            assert before - cuda.free_memory() < 25 << 20  # Which is one copy of them.
    """)
    with alone():
        verdict = gate("--trt-engine=.", "-k", "test_", "-qs", isolated=True)
    assert verdict.status == 0, verdict.output


def test_workers_find_the_gpus(pytester, gate, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    pytester.makepyfile("""
        from pytest_trt.runtime import cuda
        def test_first(trt_device):
            assert cuda.visible_devices()[0] == trt_device
    """)
    zoo.relu().build(pytester.path / "m.engine")
    verdict = gate(
        "--trt-engine=m.engine", "-k", "first or load", "-n", "2", "--dist", "each", isolated=True
    )
    assert verdict.status == 0, verdict.output
