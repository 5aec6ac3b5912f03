"""The cache folder's parts."""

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
