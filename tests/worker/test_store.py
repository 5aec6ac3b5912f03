"""The files of `--trt-reuse`."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_trt.worker.store import FactStore


def store():
    return Path(os.environ["PYTEST_TRT_CACHE_DIR"], "facts")


def test_a_cache_folder_may_start_with_a_tilde(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "~/trt")
    FactStore().keep(b"\x01", b"")
    assert (tmp_path / "trt/facts/01").is_file()


def test_the_store_is_bounded_and_keeps_what_was_used_last(monkeypatch):
    monkeypatch.setattr("pytest_trt.worker.store.MAX_BYTES", 2500)
    monkeypatch.setattr("pytest_trt.worker.store.MAX_ENTRY_BYTES", 1000)
    facts, largest = FactStore(), 1000 - 8  # An entry starts with its time.
    for age, key in enumerate((b"new", b"old", b"used")):
        facts.keep(key, bytes(largest))
        os.utime(store() / key.hex(), (0, 1000 - age))
    (store() / ".pytest-trt-killed.tmp").write_bytes(bytes(1000))
    os.utime(store() / ".pytest-trt-killed.tmp", (0, 0))
    facts.keep(b"large", bytes(largest + 1)), facts.find(b"used"), facts.close()
    assert {bytes.fromhex(path.name) for path in store().iterdir()} == {b"new", b"used"}


def test_a_reader_meets_only_whole_entries():
    FactStore().keep(b"key", bytes(1 << 20))

    def write_and_read(byte):
        FactStore().keep(b"key", bytes([byte]) * (1 << 20))
        return len(set(FactStore().find(b"key")[1]))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(32))) == {1}
