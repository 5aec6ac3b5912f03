"""Built engines, kept by everything that went into them."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import mmap
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.build import Built, Recipe
from pytest_trt.facts.captured import Environment
from pytest_trt.facts.requests import Setup
from pytest_trt.files.atomic import create, write_atomically
from pytest_trt.files.cache import open_part, trim
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.files.reading import file_digest

DEFAULT_GIB = 10.0


def content_key(onnx: Path, recipe: Recipe, setup: Setup) -> str:
    """Return a digest of all that goes into a build, but for TensorRT and the GPU."""
    options = recipe.options
    files: Iterable[str | Path | None] = (
        onnx,
        *weight_files(onnx),
        *setup.plugins,
        *options.plugins_to_serialize,
        *(preparer.path for preparer in setup.preparers),
        options.calibration_cache,
        # A timing cache grows with every build, and only in strict mode does it decide the outcome.
        options.timing_cache if options.flags.get("ERROR_ON_TIMING_CACHE_MISS") else None,
        # How we build is part of the recipe.
        *sorted(Path(__file__).parents[1].glob("runtime/*.py")),
    )
    digests = [file_digest(Path(file)) for file in files if file is not None]
    # Where files lie does not matter.
    placeless = replace(
        options, plugins=(), save_engine=None, profile_stream=options.profile_stream and 1
    )
    parts = (digests, replace(recipe, options=placeless), os.environ.get("NVIDIA_TF32_OVERRIDE"))
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def size_limit() -> int:
    text = os.environ.get("PYTEST_TRT_CACHE_GIB") or str(DEFAULT_GIB)
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise UsageError(f"PYTEST_TRT_CACHE_GIB={text} has to be a number of GiB, such as 10.")
    return int(float(text) * (1 << 30))


class CacheEntry(Record, frozen=True):
    built: Built
    sha256: str


class Plan:
    """A built plan on disk. It stays there until `close`."""

    path: Path
    entry: CacheEntry

    def __init__(self) -> None:
        self._resources = contextlib.ExitStack()
        self.cached = False

    @classmethod
    def uncached(cls, build: Callable[[Path], Built]) -> Plan:
        plan = cls()
        with plan._resources as resources:
            folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="pytest-trt-"))
            plan.path = Path(folder, "model.plan")
            plan.entry = CacheEntry(build(plan.path), file_digest(plan.path))
            plan._resources = resources.pop_all()
        return plan

    @classmethod
    def obtain(
        cls, key: str, environment: Environment, recipe: Recipe, build: Callable[[Path], Built]
    ) -> Plan:
        """Return the cached plan, or have `build` write it. Of many processes, only one builds."""
        name = hashlib.sha256(
            f"{key} {environment.library} {environment.device!r}".encode()
        ).hexdigest()
        folder, limit = open_part("engines"), size_limit()
        if folder is None:
            return cls.uncached(build)
        try:
            lock = (folder / f"{name[:2]}.lock").open("wb")  # Few enough never to need deleting.
        except OSError:
            return cls.uncached(build)
        plan = cls()
        plan.path = folder / f"{name}.plan"
        timings = recipe.options.timing_cache
        with lock, plan._resources as resources:
            fcntl.flock(lock, fcntl.LOCK_EX)
            plan.cached = limit > 0 and plan._hold()
            # Whoever names a timing cache that is not there yet wants it filled.
            if plan.cached and timings and not plan.entry.built.timing_cache_ignored:
                plan.cached = Path(timings).exists()
            if not plan.cached:
                plan._store(build)
                for gone in trim(folder, "*.plan", limit):
                    gone.with_suffix(".json").unlink(missing_ok=True)
            plan._resources = resources.pop_all()
        return plan

    def _hold(self) -> bool:
        """Take up the entry at `path`, if it is there and whole."""
        try:
            fcntl.flock(self._resources.enter_context(self.path.open("rb")), fcntl.LOCK_SH)
            self.entry = msgspec.json.decode(
                self.path.with_suffix(".json").read_bytes(), type=CacheEntry
            )
        except (OSError, msgspec.DecodeError):
            return False
        with contextlib.suppress(OSError):
            os.utime(self.path)
        return self.entry.sha256 == file_digest(self.path)

    def _store(self, build: Callable[[Path], Built]) -> None:
        partial = self.path.with_suffix(".partial.plan")  # If we are killed, `trim` finds it.
        try:
            partial.unlink(missing_ok=True)
            fcntl.flock(self._resources.enter_context(create(partial)), fcntl.LOCK_SH)
            self.entry = CacheEntry(build(partial), file_digest(partial))
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # Then the next run builds again.
            entry = self.entry.to_json().encode()
            write_atomically(self.path.with_suffix(".json"), entry, private=True)

    def close(self) -> None:
        self._resources.close()


def save_plan(source: Path, sha256: str, target: Path, origin: Path | None) -> None:
    """Copy the plan that was checked to `target`, over nothing but a plan of the same product.

    Only those can read the copy who can read its `origin`: an ONNX model, or an engine file.
    If `target` is a link, the link is replaced.
    """
    if target.exists() and not target.is_file():
        raise OSError(0, "that is not a file")
    old = read_header(target) if target.exists() else None
    if old and old.kind == "lfs-pointer":
        raise OSError(0, "it would replace a Git LFS pointer. Run git lfs pull first")
    if old and old.size and (old.kind != "engine" or old.rtx != read_header(source).rtx):
        raise OSError(0, f"it would replace {old}")
    with (
        source.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if hashlib.sha256(data).hexdigest() != sha256:
            raise OSError(0, "the built engine has changed since it was checked")
        weights = weight_files(origin) if origin and origin != source else ()
        write_atomically(target, data, sources=(origin, *weights) if origin else (), follow=False)
