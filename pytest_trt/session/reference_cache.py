"""Reference outputs and envelopes, kept under a key of all that they depend on."""

from __future__ import annotations

import msgspec

from pytest_trt.facts.requests import PackedArray
from pytest_trt.files.arrays import Expected
from pytest_trt.files.cache import BlobCache, digest
from pytest_trt.worker.wire import pack, unpack

MAX_BYTES = 4 << 30


def _cache() -> BlobCache:
    return BlobCache("references", MAX_BYTES, MAX_BYTES)


def find(key: str) -> Expected | None:
    if (data := _cache().find(digest(key.encode()))) is None:
        return None
    return Expected.of(unpack(msgspec.msgpack.decode(data, type=dict[str, PackedArray])))


def keep(key: str, expected: Expected) -> Expected:
    cache = _cache()
    cache.keep(digest(key.encode()), msgspec.msgpack.encode(pack(expected.arrays())))
    cache.trim()
    return expected
