"""Two locks on one GPU stand for two processes: the kernel tells them apart in the same way."""

import threading

import pytest

from pytest_trt.worker import gpu_lock
from pytest_trt.worker.gpu_lock import GpuBusy, GpuLock


@pytest.fixture
def locks(tmp_path):
    return [GpuLock(tmp_path / "gpu") for _ in range(3)]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(gpu_lock, "WAIT_SECONDS", 0)


def refused(lock, **keywords):
    try:
        with lock.hold(**keywords):
            return False
    except GpuBusy:
        return True


def test_sharers_exclude_only_one_who_would_be_alone(locks, impatient):
    one, other, _ = locks
    with one.hold():
        assert (refused(other), refused(other, alone=True)) == (False, True)
        with one.hold(alone=True):
            assert refused(other)
        assert (refused(other), refused(other, alone=True)) == (False, True)
    assert not refused(other, alone=True)


def test_two_sharers_that_both_measure_take_turns(locks):
    both, events = threading.Barrier(2), []

    def measure(lock):
        with lock.hold():
            both.wait()
            with lock.hold(alone=True):
                events.append("in")
                threading.Event().wait(0.1)
                events.append("out")

    threads = [threading.Thread(target=measure, args=[lock], daemon=True) for lock in locks[:2]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert events == ["in", "out", "in", "out"]


def test_a_newcomer_queues_behind_one_who_waits(locks, monkeypatch):
    monkeypatch.setattr(gpu_lock, "_NOTICE_SECONDS", 0)
    events, threads = [], []

    def enter(lock, alone, waits):
        with lock.hold(alone=alone, show=lambda line: waits.set()):
            events.append(alone)

    with locks[0].hold():
        for lock, alone in ((locks[1], True), (locks[2], False)):
            waits = threading.Event()
            threads.append(threading.Thread(target=enter, args=[lock, alone, waits], daemon=True))
            threads[-1].start()
            assert waits.wait(60)
    for thread in threads:
        thread.join(60)
    assert events == [True, False]
