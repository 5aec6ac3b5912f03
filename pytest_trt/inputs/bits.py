"""Random numbers that are the same on every machine, and with every release of NumPy.

NumPy promises that only of the raw bits of a generator. Golden files hold a hash of what is made
here, so it must not change.
"""

from __future__ import annotations

import math
import zlib

import numpy as np

from pytest_trt.runtime.dtypes import Array


def _source(seed: str) -> np.random.PCG64:
    return np.random.PCG64(zlib.crc32(seed.encode()))


def _words(source: np.random.PCG64, count: int) -> Array:
    """Return at least `count` numbers of 32 bits."""
    return np.asarray(source.random_raw((count + 1) // 2), "<u8").view("<u4")


def fractions(seed: str, shape: tuple[int, ...]) -> Array:
    """Return FP32 values from 0 up to 1. A larger first axis only adds rows."""
    count = math.prod(shape)
    values = (_words(_source(seed), count)[:count] >> 8).astype(np.float32)
    values *= 2.0**-24
    return values.reshape(shape)


def whole_numbers(seed: str, shape: tuple[int, ...], low: int, high: int) -> Array:
    """Return INT64 values from `low` to `high`, all equally likely, by Lemire's method."""
    if low == high:
        return np.full(shape, low, np.int64)
    source, count, span = _source(seed), math.prod(shape), high - low + 1
    bits, parts, made = 32 if span <= 1 << 32 else 64, [np.zeros(0, np.int64)], 0
    while made < count:
        if bits == 32:
            products = _words(source, count - made).astype(np.uint64) * span
        else:
            products = np.asarray(source.random_raw(count - made)).astype(object) * span
        fair = (products[products & (1 << bits) - 1 >= (1 << bits) % span]) >> bits
        parts.append(((fair.astype(np.int64) if bits == 32 else fair) + low).astype(np.int64))
        made += len(fair)
    return np.concatenate(parts)[:count].reshape(shape)
