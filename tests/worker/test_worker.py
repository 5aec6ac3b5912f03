"""The real worker: plugins that fail in it, hangs, a full GPU and leaks."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import faults, machine, zoo
from support.faulty_models import MODELS
from support.machine import needs_rtx

ONNX = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update")
UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.fixture
def model(pytester):
    return zoo.HEALTHY["static"].save(pytester.path / "m.onnx")


@needs_rtx
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
class TestWorker:
    """A plugin library's constructor is real native code that the worker runs."""

    @pytest.fixture
    def library(self, pytester):
        def make(body):
            source = pytester.path / "plugin.c"
            headers = "#include <stdio.h>\n#include <unistd.h>\n"
            source.write_text(f"{headers}__attribute__((constructor)) void f(void) {{ {body} }}")
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "plugin.so"], check=True)
            (pytester.path / "pytest-trt.toml").write_text('models.m.plugins = ["plugin.so"]')

        return make

    @pytest.mark.parametrize(
        ("body", "rule", "words"),
        [
            ('dprintf(2, "last words"); *(volatile int *)0 = 0;', "worker-crashed", "last words"),
            ("_exit(0);", "worker-crashed", "exited with status 0"),
            ("for (;;) pause();", "worker-timed-out", "no answer in 6 seconds"),
        ],
    )
    def test_one_failure_and_the_others_run(
        self, pytester, gate, model, library, body, rule, words
    ):
        library(body)
        shutil.copy(model, "z.onnx")
        limit = ["--trt-timeout=6"] if "pause" in body else []
        verdict = gate(*ONNX, "--trt-onnx=z.onnx", *limit)
        assert (verdict.errors, verdict.ids("failed")) == ([rule], ["m.onnx::build"])
        assert verdict.outcomes["z.onnx::contract"] == "passed"
        assert words in verdict.output

    def test_a_plugin_is_loaded_and_its_output_disturbs_nothing(self, gate, model, library):
        library('fclose(fopen("loaded", "w")); dprintf(1, "noise");')
        assert gate(*ONNX).status == 0
        assert Path("loaded").exists()

    def test_what_is_no_library(self, pytester, gate, model):
        assert "m.onnx" in gate(*ONNX, "--trt-plugin=m.onnx").gaps["m.onnx::build"]
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
        assert gate(*ONNX, "--trt-plugin=m.onnx").errors == ["plugin-unloadable"]

    @pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
    def test_a_hung_worker_does_not_outlive_pytest(self, model, library, how):
        library(
            'FILE *f = fopen("pid", "w"); fprintf(f, "%d", getpid()); fclose(f); for (;;) pause();'
        )
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", *ONNX],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
        os.kill(process.pid, how)
        assert process.wait(60) != 0
        status = Path(f"/proc/{Path('pid').read_text()}/cmdline")
        wait_for(lambda: not status.exists() or not status.read_bytes())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.alone
def test_a_full_gpu_and_workers_that_share_one(pytester, gate, whole_gpu):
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
    with whole_gpu(leaving=3 << 30):  # Which one of them fits in.
        verdict = gate("--trt-engine=.", "--trt-update", "-n", "3", isolated=True)
    assert verdict.data["verdict"] == "passed", verdict.output
    assert len((pytester.path / "starts").read_text()) > 3


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.alone
def test_a_gpu_that_another_program_has_filled(pytester, gate, whole_gpu):
    MODELS["heavy"].build(pytester.path / "m.engine")
    MODELS["relu"].save(pytester.path / "z.onnx")
    with whole_gpu(leaving=50 << 20):
        options = ("--trt-engine=m.engine", "--trt-onnx=z.onnx", f"--trt-build={zoo.BATCH}")
        verdict = gate(*options, "--trt-update", isolated=True)
    assert verdict.errors == ["gpu-memory-exhausted"] * 2
    assert verdict.ids("failed")[0] == "m.engine::load"


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.alone
def test_a_worker_that_goes_from_engine_to_engine_frees_each(pytester, gate, whole_gpu):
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
    with whole_gpu():
        verdict = gate("--trt-engine=.", "--trt-update", isolated=True)
    seen = [line.split() for line in (pytester.path / "seen").read_text().splitlines()]
    workers, free = zip(*seen, strict=True)
    assert (verdict.status, workers) == (0, ("1",) * 40)
    assert int(free[5]) - int(free[-1]) < 25 << 20


@pytest.mark.gpu
@pytest.mark.builder
def test_an_engine_that_hangs(pytester, gate, real_relu):
    pytester.makeconftest(faults.HANGS)
    verdict = gate(*UPDATE, "--trt-timeout=20")
    assert (verdict.errors, verdict.outcomes["m.engine::load"]) == (["worker-timed-out"], "passed")
