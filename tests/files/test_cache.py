"""The cache of TensorRT-RTX's compiled kernels."""

import pytest
from support import machine, zoo

from pytest_trt.files import kernel_cache

UPDATE = ("--trt-engine=m.engine", "--trt-update")


def test_the_kernel_cache_is_checked_keyed_and_bounded(monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_BYTES", 800)
    first = kernel_cache.KernelCache("engine", "gpu")
    first.write(b"k" * 100)
    assert (first.read(), kernel_cache.KernelCache("engine", "other").read()) == (b"k" * 100, None)
    first.path.write_bytes(first.path.read_bytes()[:-1])
    assert first.read() is None
    for key in "abcdefgh":
        kernel_cache.KernelCache(key).write(b"k" * 100)
    assert sum(path.stat().st_size for path in first.path.parent.iterdir()) <= 800
    grown = kernel_cache.KernelCache("h")
    grown.write(b"k" * 101)
    assert grown.read() is None


@pytest.mark.gpu
@pytest.mark.builder
def test_compiled_kernels_are_kept_and_a_damaged_cache_is_replaced(
    pytester, gate, monkeypatch, tmp_path
):
    machine.require("TensorRT-RTX")
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", str(tmp_path))
    zoo.CONVOLUTION.build(pytester.path / "m.engine")
    gate(*UPDATE)
    (entry,) = tmp_path.glob("kernels/*.bin")
    assert entry.stat().st_size > 1000
    broken = entry.read_bytes()[:-100]
    entry.write_bytes(broken)
    assert gate(*UPDATE).status == 0
    assert entry.read_bytes() != broken
