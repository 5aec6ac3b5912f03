"""A worker goes on from one model to the next, unless that could change a verdict."""

from collections import Counter

import pytest
from msgspec.structs import replace
from support import replay
from support.replay import stand_in

from pytest_trt.facts.captured import Failure, Loaded
from pytest_trt.worker import client, protocol


@pytest.fixture
def fleet(pytester, gate, monkeypatch):
    """Check engines in order. Return the verdict, and the plans that each worker has loaded."""
    workers = []

    class Noting(replay.ReplayWorker):
        started, asked = workers, Counter()
        alter = staticmethod(lambda worker, request, reply: reply)

        def __init__(self, uses_gpu, python):
            super().__init__()
            self.plans, self.closed = "", False
            workers.append(self)

        def ask(self, request, *rest):
            self.plans += request.plan.stem if hasattr(request, "plan") else ""
            reply = super().ask(request, *rest)
            if isinstance(reply, protocol.Started):  # Recordings have no GPU to lock.
                reply = replace(reply, environment=replace(reply.environment, gpu="double"))
            return self.alter(self, request, reply)

        def close(self):
            self.closed = True

    def run(models, *options, alter=None):
        workers.clear()
        for name, model in zip("abcd", models, strict=False):
            stand_in(pytester.path / f"{name}.engine", model)
        if alter:
            Noting.alter = staticmethod(alter)
        verdict = gate("--trt-engine=.", *options)
        assert all(worker.closed for worker in workers)
        return verdict, [worker.plans for worker in workers]

    monkeypatch.setattr(client, "Worker", Noting)
    return run


def test_healthy_engines_share_a_worker(fleet):
    verdict, workers = fleet(["relu", "static", "two-profiles"], "--trt-update")
    assert (verdict.status, workers) == (0, ["abc"])


@pytest.mark.parametrize(
    ("faulty", "loads"), [("crashes", ["ab"]), ("refuses", ["ab"]), ("damaged-1", ["ab", "b"])]
)
def test_a_fault_ends_the_worker_and_fails_one_engine(fleet, faulty, loads):
    verdict, workers = fleet(["relu", faulty, "relu", "static"], "--trt-update")
    assert (workers, verdict.rules("warning")) == ([*loads, "cd"], [])
    assert {id[0] for id in verdict.ids("failed")} == {"b"}


def test_a_crash_says_whether_the_worker_had_other_engines(fleet):
    verdict, _ = fleet(["crashes", "relu", "crashes"], "--trt-update")
    hinted = ["select only this one" in each["message"] for each in verdict.data["findings"]]
    assert (verdict.errors, hinted) == (["worker-crashed"] * 2, [False, True])


@pytest.mark.parametrize("kind", ["crashed", "timed-out", "tensorrt"])
def test_an_engine_that_cannot_be_unloaded_fails_no_other(fleet, kind):
    def alter(worker, request, reply):
        unloads = isinstance(request, protocol.Start) and worker.plans == "a"
        return Failure(kind, "in a destructor") if unloads else reply

    verdict, workers = fleet(["relu"] * 3, "--trt-update", alter=alter)
    assert (verdict.status, workers, verdict.rules()) == (0, ["a", "bc"], ["worker-replaced"])
    assert "1 other model, up to a.\n  It failed while unloading the last" in verdict.output


@pytest.mark.parametrize("kind", ["crashed", "timed-out", "tensorrt"])
def test_an_engine_that_damages_the_worker_fails_no_other(fleet, kind):
    def alter(worker, request, reply):
        return Failure(kind, "a damaged heap") if worker.plans == "abc" else reply

    verdict, workers = fleet(["relu"] * 4, "--trt-update", alter=alter)
    assert (verdict.status, workers, verdict.rules()) == (0, ["abc", "cd"], ["worker-replaced"])
    assert "2 other models, up to b.\n  It failed while loading this engine" in verdict.output


def test_a_worker_that_has_the_gpu_alone_is_not_passed_on(fleet):
    def alter(worker, request, reply):
        is_first = isinstance(reply, Loaded) and worker is worker.started[0]
        return Failure("tensorrt", "CUDA_ERROR_OUT_OF_MEMORY") if is_first else reply

    verdict, workers = fleet(["relu"] * 2, "--trt-update", alter=alter)
    assert (verdict.status, workers, verdict.rules()) == (0, ["a", "a", "b"], [])


def test_a_warning_that_comes_once_in_a_process_reaches_every_engine(fleet):
    def alter(worker, request, reply):
        first = isinstance(reply, Loaded) and len(worker.plans) == 1
        return replace(reply, warnings=("across different models of devices",)) if first else reply

    verdict, _ = fleet(["relu"] * 2, "--trt-update", alter=alter)
    assert verdict.rules() == ["device-differs"] * 2


@pytest.mark.parametrize("setting", ['plugins = ["p.so"]', "allow-host-code = true"])
def test_a_model_with_code_of_its_own_has_a_worker_of_its_own(pytester, fleet, setting):
    (pytester.path / "p.so").touch()
    (pytester.path / "pytest-trt.toml").write_text(f"[models.b]\n{setting}")
    assert fleet(["relu"] * 4, "--trt-update")[1] == ["a", "b", "cd"]


def test_a_hook_gives_every_model_its_own(pytester, fleet):
    pytester.makeconftest("def pytest_trt_prepare_runtime(model): pass")
    assert fleet(["relu"] * 2, "--trt-update")[1] == ["a", "b"]


def test_two_tensorrts_never_meet_in_a_worker(fleet):
    (lean, *_) = (name for name in replay.names() if "hwcompat" in name)
    assert fleet(["relu", lean, "relu"], "--trt-update")[1] == ["a", "b", "c"]


def test_a_measurement_has_a_new_worker(pytester, fleet):
    (pytester.path / "pytest-trt.toml").write_text('[models.b]\nbudget.device-memory = "9GiB"')
    assert fleet(["relu", "dense-fp16"], "-k", "load or budget")[1] == ["ab", "b"]


def test_no_worker_is_left_on_the_gpu_during_a_users_test(pytester, fleet):
    pytester.makepyfile("""
        from pytest_trt.worker import client

        def test_own():
            assert [worker.closed for worker in client.Worker.started] == [True]
    """)
    assert fleet(["relu"] * 2, "--trt-update")[0].status == 0


def test_a_worker_does_not_wait_through_reused_engines(fleet):
    fleet(["relu"] * 3, "--trt-update", "--trt-reuse")
    assert fleet(["relu", "relu", "static"], "--trt-reuse")[1] == ["", "c"]
