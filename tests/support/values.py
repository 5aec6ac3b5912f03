"""Random values that are the same with every release of NumPy.

NumPy may change what the methods of its `Generator` give. It promises to keep `RandomState`, which
most tests use, and the raw bits of `PCG64`, from which the values here are made.
"""

import functools
import math

import numpy as np

_LAYERS = 256
_TAIL = 3.6541528853610088  # Where the lowest of that many layers ends.


def _density(x):
    return math.exp(-x * x / 2)


@functools.cache
def _ziggurat():
    """Return each layer's width, and the width up to which it lies wholly under the curve."""
    area = _TAIL * _density(_TAIL) + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [_TAIL]
    while len(edges) < _LAYERS - 1:
        edges.insert(0, math.sqrt(-2 * math.log(area / edges[0] + _density(edges[0]))))
    return np.array([area / _density(_TAIL), *edges]), np.array([_TAIL, 0, *edges[:-1]])


def weights(shape, seed=0):
    """Return the weights that the recorded engines were built with."""
    return normal(shape, seed, spread=0.1)


def normal(shape, seed=0, spread=1.0):
    """Return FP32 values of a normal distribution around zero.

    This is the ziggurat method of Marsaglia and Tsang, with the bits used as in NumPy 2.4's
    `Generator.normal`. Any other method would need new recordings.
    """
    count, (widths, inner) = math.prod(shape), _ziggurat()
    words = np.random.PCG64(seed).random_raw(count + count // 16 + 64)
    layers = (words & 0xFF).astype(np.uint8)
    sizes = (words >> 9 & (1 << 52) - 1) * 2.0**-52 * widths[layers]
    kept, negative = sizes < inner[layers], words >> 8 & 1

    def uniform(index):
        kept[index] = False  # The word is used up.
        return (int(words[index]) >> 11) * 2.0**-53

    used = -1
    for index in np.flatnonzero(~kept[:-32]).tolist():
        if index <= used:
            continue
        if layer := layers[index]:
            used, low, high = index + 1, _density(widths[layer]), _density(inner[layer])
            kept[index] = low + (high - low) * uniform(used) < _density(sizes[index])
            continue
        used = index
        while not kept[index]:
            beyond = -math.log1p(-uniform(used + 1)) / _TAIL
            kept[index] = -2 * math.log1p(-uniform(used + 2)) > beyond * beyond
            used += 2
        sizes[index], negative[index] = _TAIL + beyond, int(words[index]) >> 17 & 1
    return (spread * np.where(negative, -sizes, sizes)[kept][:count]).astype("f").reshape(shape)
