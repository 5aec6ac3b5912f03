"""pytest-xdist, on what the worker said on a real GPU."""

import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from msgspec.structs import replace
from support import replay, zoo
from support.replay import stand_in

from pytest_trt.plugin.xdist.worker import gpu_order

FLEET = {"a": "relu", "b": "nan", "c": "two-profiles", "d": "crashes", "e": "types"}
ENGINES = ("--trt-engine=engines", "--trt-engine=v=versions")
COUNT_LOADS = """
import os
from support import replay, zoo

real = replay.ReplayWorker.ask
def ask(self, request, *rest):
    if hasattr(request, "plan"):
        with open("loads", "a") as log:
            print(request.plan.name, file=log)
    return real(self, request, *rest)
replay.ReplayWorker.ask = ask
"""


@pytest.fixture
def fleet(pytester, gate):
    for name, recording in FLEET.items():
        stand_in(pytester.path / f"engines/{name}.engine", recording)
    for name, recording in (("1", "relu"), ("2", "static")):
        stand_in(pytester.path / f"versions/{name}.engine", recording)
    pytester.makepyfile(test_own="def test_one(): pass\ndef test_two(): pass")
    return lambda *arguments: gate(*ENGINES, *arguments, replay=True, isolated=True)


def snapshots(folder):
    return {path.name: path.read_bytes() for path in folder.glob("trt-snapshots/*")}


@pytest.mark.parametrize("mode", ["load", "worksteal", "loadscope", "loadgroup"])
def test_each_engine_loads_once_and_the_report_is_the_serial_one(pytester, fleet, mode):
    pytester.makeconftest(COUNT_LOADS)
    serial, written = fleet("--trt-update"), snapshots(pytester.path)
    loads = Counter((pytester.path / "loads").read_text().split())
    assert len(serial.errors) == 3
    assert set(loads.values()) == {1}
    shutil.rmtree(pytester.path / "trt-snapshots")
    (pytester.path / "loads").unlink()
    assert fleet("--trt-update", "-n", "3", "--dist", mode).data == serial.data
    assert snapshots(pytester.path) == written
    assert Counter((pytester.path / "loads").read_text().split()) == loads


def test_models_go_to_different_workers(fleet):
    placed = re.findall(r"\[(gw\d)\].* engines/(\w)\.engine::", fleet("-n", "2", "-v").output)
    assert len(set(placed)) == len(FLEET)
    assert len({worker for worker, _ in placed}) == 2


def test_a_worker_of_xdist_that_dies_leaves_the_run_red(pytester, fleet):
    fleet("--trt-update")
    pytester.makeconftest("""
        import os
        def pytest_trt_check(model):
            if model == "a":
                os._exit(1)
    """)
    verdict = fleet("-n", "2", "-k", "a.engine or e.engine")
    assert (verdict.errors, verdict.ids("failed")) == (
        ["check-not-run"],
        ["engines/a.engine::contract"],
    )
    assert verdict.outcomes["engines/a.engine::run[profile0-max]"] == "passed"


SERVE = """
import sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver as server

server.execmodel = get_execmodel("main_thread_only")
listener = server.bind_and_listen("127.0.0.1:0", server.execmodel)
open("../port", "w").write(str(listener.getsockname()[1]))
print("ready", file=sys.stderr, flush=True)
server.startserver(listener, loop=False)
"""


@pytest.fixture
def on_two_hosts(pytester, fleet, tmp_path):
    """Copy the checkout twice, and return a function that runs there, over loopback."""
    servers, targets = [], []
    for host in ("one", "two"):
        checkout = shutil.copytree(pytester.path, tmp_path / host / "checkout")
        command = [sys.executable, "-c", SERVE]
        servers.append(subprocess.Popen(command, cwd=checkout, stderr=subprocess.PIPE))
        assert servers[-1].stderr.readline() == b"ready\n"
        port = (checkout.parent / "port").read_text()
        targets += ("--tx", f"socket=127.0.0.1:{port}//chdir={checkout}")
    yield lambda: fleet("--trt-update", "-p", "xdist.plugin", "-d", *targets)
    for server in servers:
        server.kill()
        server.communicate()


def test_remote_workers_send_their_updates(pytester, fleet, on_two_hosts, tmp_path):
    remote, received = on_two_hosts(), snapshots(pytester.path)
    for host in ("one", "two"):
        assert 0 < len(snapshots(tmp_path / host / "checkout")) < len(received)
    shutil.rmtree(pytester.path / "trt-snapshots")
    assert fleet("--trt-update").data == remote.data
    assert snapshots(pytester.path) == received


@pytest.mark.parametrize("file", ["engines/a.engine", "engines/new.engine", "trt-snapshots/a.json"])
def test_remote_workers_with_other_files(pytester, on_two_hosts, file):
    stand_in(pytester.path / file, "static")
    verdict = on_two_hosts()
    assert "checkout-differs" in verdict.errors
    assert not [id for id in verdict.ids("passed") if id.startswith("engines/a.")]


def test_no_check_defers_to_a_test_that_is_expected_to_fail(pytester, gate):
    stand_in(pytester.path / "m.engine", "damaged-1")
    pytester.makeconftest("def pytest_collection_modifyitems(items): items.reverse()")
    pytester.makepyfile("import pytest\n@pytest.mark.xfail\ndef test_it(trt_binding_report): pass")
    verdict = gate("--trt-engine=m.engine", replay=True)
    assert (verdict.status, len(verdict.errors)) == (1, 1)


@pytest.mark.builder
def test_engines_are_saved_though_no_cache_keeps_them(pytester, gate, monkeypatch):
    monkeypatch.setenv("PYTEST_TRT_CACHE_GIB", "0")
    for size in (1, 2, 3):
        zoo.relu("", f"float[{size}]").save(pytester.path / f"{size}.onnx")
    options = ("--trt-onnx=.", "--trt-gpu=optional", "--trt-update", "--trt-save=out")
    verdict = gate(*options, "-n", "2", isolated=True)
    assert (verdict.errors, len(list(pytester.path.glob("out/*.engine")))) == ([], 3)


def test_workers_take_turns_at_the_gpus_that_are_like_the_first():
    first = replay.reply("relu", "start").environment.device
    devices = [first, replace(first, name="another"), first]
    orders = [gpu_order(["4", "GPU-b", "6", "-1"], devices, worker) for worker in range(3)]
    assert orders == [["4", "GPU-b", "6"], ["6", "4", "GPU-b"], ["4", "GPU-b", "6"]]


def test_each_worker_puts_its_gpu_first(pytester, gate, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    stand_in(pytester.path / "m.engine", "relu")
    pytester.makepyfile("""
        import os, pathlib
        def test_gpu(worker_id):
            pathlib.Path(worker_id).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    """)
    options = ("--trt-engine=m.engine", "-k", "test_gpu", "-n", "3", "--dist", "each")
    assert gate(*options, replay=True, isolated=True).status == 0
    assert [(pytester.path / f"gw{n}").read_text() for n in range(3)] == ["3,5", "5,3", "3,5"]


def test_the_controller_shows_what_takes_long(pytester, fleet):
    pytester.makeconftest("""
        import pathlib, time
        from pytest_trt.plugin.xdist import controller

        controller.QUIET_SECONDS, write = 0.05, controller.write_progress
        def noted(config, line):
            write(config, line)
            if "a.engine::contract" in line:
                pathlib.Path("shown").touch()
        controller.write_progress = noted

        def pytest_trt_check():
            for _ in range(1200):
                time.sleep(0 if pathlib.Path("shown").exists() else 0.05)
    """)
    assert "still at work: engines/a.engine::contract" in fleet("-n", "1", "-k", "a.engine").output


def test_the_summary_is_one_line_a_model(fleet):
    verdict = fleet("--trt-update")
    summary = verdict.output.partition("pytest-trt: failed")[2].partition("\n\n")[0]
    ids = [line.partition(": ")[0] for line in summary.splitlines()[1:]]
    assert ids == [model["id"] for model in verdict.data["models"]]


@pytest.mark.gpu
@pytest.mark.builder
def test_checks_spread_over_xdist_workers(pytester, gate, real_relu):
    zoo.HEALTHY["types"].build(pytester.path / "types.engine")
    verdict = gate("--trt-engine=.", "--trt-update", "-n", "2", isolated=True)
    assert (verdict.data["verdict"], len(verdict.outcomes)) == ("passed", 12)


@pytest.mark.gpu
@pytest.mark.builder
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
