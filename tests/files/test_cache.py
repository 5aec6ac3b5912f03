"""The cache folder's parts."""

import pwd

import pytest
from support import zoo

from pytest_trt.files.cache import BlobCache, cache_folder


def test_a_blob_cache_is_checked_keyed_and_bounded():
    cache, folder = BlobCache("kernels", limit=800, entry_limit=100), cache_folder() / "kernels"
    cache.keep(b"first", b"k" * 100)
    assert (cache.find(b"first"), cache.find(b"other")) == (b"k" * 100, None)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.find(b"first") is None
    for key in "abcdefgh":
        cache.keep(key.encode(), b"k" * 100)
    cache.trim()
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 800
    cache.keep(b"h", b"k" * 101)
    assert cache.find(b"h") is None


def test_entries_are_private_even_in_a_folder_that_was_open(usual_umask):
    (folder := cache_folder() / "references").mkdir(0o755)
    BlobCache("references", limit=800, entry_limit=100).keep(b"key", b"outputs")
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize("chosen", ["", "~/cache"])
def test_a_user_with_no_home_does_without_a_cache(pytester, gate, command, monkeypatch, chosen):
    """As in a container that runs with a user id of the host's."""
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", chosen)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    options = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update", "--trt-reuse")
    assert gate(*options).errors == []
    assert "no HOME" in command("doctor", "--gpu=optional").data["environment"]["cache"]
    cache = BlobCache("references", limit=800, entry_limit=100)
    cache.keep(b"key", b"outputs"), cache.trim()
    assert cache.find(b"key") is None
