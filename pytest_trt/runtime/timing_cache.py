"""TensorRT's timing cache, and its file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, ClassVar, cast, final

from pytest_trt.facts.base import TimingCacheError, UnsupportedError
from pytest_trt.facts.build import TimingCacheValue
from pytest_trt.files import timing_cache as files
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host

__tracebackhide__ = True

_INVALID_HASH = 2**64 - 1


@final
class TimingCache:
    """A timing cache that starts with the content of `path`. `raw` is the ITimingCache.

    Where timing caches do nothing, `supported` is false and every operation raises.
    """

    KEY_SIZE: ClassVar[int] = 16

    def __init__(self, host: Host, path: Path | None = None) -> None:
        self.path = path
        self._host = host
        self._cache: api.ITimingCache | None = None
        if self.supported:
            self._builder = host.create_builder()
            self._cache = self._create(files.read(path) if path else b"", str(path))

    @property
    def line(self) -> str:
        return str(self._host.release.library)

    @property
    def supported(self) -> bool:
        return self._host.release.has_timing_caches

    @property
    def closed(self) -> bool:
        return self._cache is None

    @property
    def _live(self) -> api.ITimingCache:
        if not self.supported:
            raise UnsupportedError(self._host.release.no_timing_caches)
        if self._cache is None:
            raise TimingCacheError("this timing cache is closed")
        return self._cache

    @property
    def _editable(self) -> api.ITimingCache_editable:
        cache = self._live
        if not self._host.release.has_editable_caches:
            needs = self._host.release.needs("queryKeys")
            raise UnsupportedError(f"{self.line} cannot list or edit a timing cache. {needs}")
        return cast(api.ITimingCache_editable, cache)

    @property
    def raw(self) -> Any:
        return self._live

    def _create(
        self, data: bytes, label: str, *, ignore_mismatch: bool = False
    ) -> api.ITimingCache:
        """TensorRT logs an error for garbage, and returns an empty cache all the same."""
        config = self._builder.create_builder_config()
        with self._host.log.capture() as messages:
            cache = config.create_timing_cache(data)
            fits = cache is not None and config.set_timing_cache(cache, ignore_mismatch)
        said = (*messages.errors, *messages.warnings)
        if cache is None or not fits or messages.errors or any("not be used" in s for s in said):
            problem = f"{label} is damaged, or is for another GPU or TensorRT than {self.line}."
            raise TimingCacheError(problem, said)
        return cache

    def load(self, path: str | os.PathLike[str], *, ignore_mismatch: bool = False) -> None:
        """Add a file's entries. `ignore_mismatch` admits another GPU's, at a risk to speed."""
        cache = self._live
        files.check(Path(path))
        other = self._create(files.read(Path(path)), str(path), ignore_mismatch=ignore_mismatch)
        self._combine(cache, other, str(path), ignore_mismatch)

    def combine(self, other: TimingCache, *, ignore_mismatch: bool = False) -> None:
        """Add another cache's entries. Where both have a key, this one's stays."""
        self._combine(self._live, other._live, "the other cache", ignore_mismatch)

    def _combine(
        self, cache: api.ITimingCache, other: api.ITimingCache, label: str, ignore_mismatch: bool
    ) -> None:
        with self._host.log.capture() as messages:
            # After its harmless error, TensorRT 8.5 returns false and has merged the timings.
            merged = cache.combine(other, ignore_mismatch) or messages.harmless
        if not merged or messages.errors:
            raise TimingCacheError(f"TensorRT refused to merge {label}.", tuple(messages.errors))

    def serialize(self) -> bytes:
        data = self._live.serialize()
        if data is None:
            raise TimingCacheError("TensorRT cannot serialize the timing cache.")
        return bytes(data)

    def save(self, path: str | os.PathLike[str] | None = None) -> None:
        """Merge into the file, by default `path`. Others' entries stay, and ours win a conflict."""
        cache, target = self._live, self.path if path is None else Path(path)
        if target is None:
            raise TimingCacheError("This timing cache has no file: give save() a path.")

        def merge(stored: bytes) -> bytes:
            if stored:
                self._combine(cache, self._create(stored, str(target)), str(target), False)
            return self.serialize()

        files.update(target, merge)

    def reset(self) -> None:
        """Drop every entry in memory. The file is not touched."""
        if not self._live.reset():
            raise TimingCacheError("TensorRT refused to reset the timing cache.")

    def keys(self) -> list[bytes]:
        return [bytes.fromhex(str(key)[2:]) for key in self._editable.queryKeys()]

    def key_bytes(self) -> bytes:
        return b"".join(self.keys())

    def count(self) -> int:
        return len(self._editable.queryKeys())

    def _key(self, key: bytes) -> object:
        if len(key) != self.KEY_SIZE:
            raise ValueError(f"a key has {self.KEY_SIZE} bytes, not {len(key)}")
        return cast(api.Module_editable, self._host.trt).TimingCacheKey.parse(f"0x{key.hex()}")

    def query(self, key: bytes) -> TimingCacheValue | None:
        value = self._editable.query(self._key(key))
        if value.tacticHash == _INVALID_HASH:  # How TensorRT says that the key is not there.
            return None
        return TimingCacheValue(value.tacticHash, value.timingMSec)

    def update(self, key: bytes, value: TimingCacheValue | int, milliseconds: float = 1.0) -> bool:
        """Give an existing key another tactic, as a value or a hash. Return whether it took."""
        if isinstance(value, int):
            value = TimingCacheValue(value, milliseconds)
        cache, trt = self._editable, cast(api.Module_editable, self._host.trt)
        with self._host.log.capture():
            return cache.update(
                self._key(key), trt.TimingCacheValue(value.tactic_hash, value.milliseconds)
            )

    def attach(self, config: api.IBuilderConfig) -> None:
        if not config.set_timing_cache(self._live, False):
            raise TimingCacheError("TensorRT refused to use the timing cache.")

    def close(self) -> None:
        self._cache = None

    def __repr__(self) -> str:
        return f"<TimingCache {self.path or 'in memory'}, {self.line}>"
