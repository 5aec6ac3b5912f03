"""The kernels that TensorRT-RTX compiles when an engine runs, and which of them a context gets."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from pytest_trt.facts.requests import Kernels
from pytest_trt.files.cache import BlobCache, digest
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.host import Host

MAX_BYTES = 1 << 30
MAX_ENTRY_BYTES = 128 << 20  # An entry only ever grows, so past this it starts again.


class CompiledKernels:
    """One engine's runtime caches. Each starts as a copy of the last, and the first from disk.

    Among contexts that share a cache, RTX 1.4 gives specialized kernels only to the first. The
    others silently run generic ones. So a context that needs them shares its cache with no other.
    With no `key`, nothing is read from the disk or kept there.
    """

    def __init__(self, host: Host, key: str | None) -> None:
        self._host = host
        self._disk = None if key is None else BlobCache("kernels", MAX_BYTES, MAX_ENTRY_BYTES)
        self._key = digest(f"{key} {cuda.find_device()!r} {host.release.library}".encode())
        self._cache: api.IRuntimeCache_rtx | None = None
        self._last_kind: Kernels | None = None
        # A context's config and cache have to outlive it, and the bindings do not promise that.
        self._in_use: WeakKeyDictionary[api.IExecutionContext, object] = WeakKeyDictionary()

    def create_context(
        self, engine: api.ICudaEngine, kind: Kernels | None
    ) -> api.IExecutionContext | None:
        release = self._host.release
        if self._cache is None or "specialized" in (kind, self._last_kind):
            compiled = self._serialize() or (self._disk.find(self._key) if self._disk else None)
            with self._host.log.capture():  # A cache that is refused only costs time.
                self._cache = release.kernel_cache(engine, compiled)
        self._last_kind = kind
        config = release.kernel_config(engine, self._cache, kind)
        if (context := engine.create_execution_context(config)) is not None:
            self._in_use[context] = config, self._cache
        return context

    def save(self) -> None:
        """Keep what has been compiled so far, for the next run."""
        if self._disk is None:
            return
        data = self._cache is not None and cuda.is_usable() and self._serialize()
        if data and data != self._disk.find(self._key):
            self._disk.keep(self._key, data)
            self._disk.trim()

    def close(self) -> None:
        self._cache = None

    def _serialize(self) -> bytes | None:
        with self._host.log.capture():
            data = None if self._cache is None else self._cache.serialize()
        return None if data is None else bytes(data)
