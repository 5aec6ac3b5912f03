"""Start CUDA in another thread, while this one imports. This module has to import quickly.

A failure is not reported here: the same calls are made again where their results are needed.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading

LIBRARY = "libcuda.so.1"


@functools.cache
def start_cuda(*, context: bool = False) -> None:
    """Initialize the driver and, with `context`, the first GPU's primary context, once."""

    def start() -> None:
        with contextlib.suppress(OSError):
            driver = ctypes.CDLL(LIBRARY)
            if driver.cuInit(0) == 0 and context:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=start, daemon=True).start()
