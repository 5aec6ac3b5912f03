"""Start TensorRT in this process: choose the module, find the GPU and load the plugins."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar, cast

from pytest_trt.facts.base import RunError, TrtError, UnsupportedError
from pytest_trt.facts.captured import Device, Environment, Obstacle
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime import api, cuda, modules, releases
from pytest_trt.runtime.log import Log

_T = TypeVar("_T")


class Obstructed(TrtError):
    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle.reason)
        self.obstacle = obstacle


def installed(candidates: Sequence[str] = modules.MODULES) -> list[str]:
    """Return the candidates that are there. A repo's own `tensorrt/` folder is not."""
    specs = {name: importlib.util.find_spec(name) for name in candidates}
    return [name for name, spec in specs.items() if spec is not None and spec.origin is not None]


class Host:
    """One TensorRT module with its logger. Like the module, it lasts as long as the process."""

    def __init__(self, trt: api.Module) -> None:
        self.trt = trt
        self.release = releases.release_of(trt)
        self.log = Log(self.release)
        self._plugins: dict[str, object] = {}
        self._handles: dict[str, object] = {}  # Of those that we have registered, by real path.
        with self.log.capture():
            # If this fails, only an engine that needs one of them is refused.
            self.release.load_stock_plugins(self.log.logger)

    @property
    def plugins(self) -> list[Path]:
        return list(map(Path, self._plugins))

    def create_runtime(self) -> api.Runtime:
        # Lean's Runtime segfaults when it is used without a driver, so the GPU comes first.
        cuda.activate()
        with self.log.capture() as messages:
            runtime = self._create(self.trt.Runtime)
            messages.require(True, "TensorRT's runtime could not be created")
        return runtime

    def create_builder(self) -> api.Builder:
        with self.log.capture():  # With no GPU, RTX logs a CUDA error here and builds all the same.
            return self._create(self.trt.Builder)

    def _create(self, factory: Callable[[object], _T]) -> _T:
        try:
            return factory(self.log.logger)
        except TypeError:  # How the bindings say that TensorRT returned no object.
            raise RunError(
                f"{self.release.library} cannot start on this GPU and driver",
                rule="runner-broken",
                remedy="If nvidia-smi shows free memory, install the TensorRT for the CUDA version "
                "that it shows. pip's tensorrt is for CUDA 13, and tensorrt-cu12 is for CUDA 12.",
            ) from None

    def load_plugin(self, path: str) -> None:
        """Load a library that registers its plugins itself, or that lists their creators."""
        if path in self._plugins:
            return
        try:
            with self.log.capture() as messages:
                before = self.release.count_plugins()
                library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
                listed = hasattr(library, "getCreators") or hasattr(library, "getPluginCreators")
                # load_library fails if a creator is registered already.
                unregistered = listed and self.release.count_plugins() == before
                if unregistered:
                    if (handle := self.release.load_plugin_library(path)) is None:
                        raise messages.error("TensorRT refused it")
                    self._handles[os.path.realpath(path)] = handle
        except (OSError, RunError) as error:
            raise Obstructed(Obstacle("plugin", f"{path} cannot be loaded: {error}")) from None
        self._plugins[path] = library

    @contextlib.contextmanager
    def without_plugins(self, paths: Sequence[str]) -> Iterator[None]:
        """Deregister libraries while a plan that embeds them loads its own copies."""
        registered = sorted(self._handles.keys() & map(os.path.realpath, paths))
        for path in registered:
            self.release.unload_plugin_library(self._handles.pop(path))
        try:
            yield
        finally:
            for path in registered:  # The next build needs them again.
                with self.log.capture():
                    if (handle := self.release.load_plugin_library(path)) is not None:
                        self._handles[path] = handle


@functools.cache
def _host(module: str) -> Host:
    try:
        trt = importlib.import_module(module)
    except Exception as error:
        reason = f"{module} is installed, and importing it fails: {error}"
        raise Obstructed(Obstacle("no-tensorrt", reason)) from None
    try:
        return Host(cast(api.Module, trt))
    except UnsupportedError as error:
        raise Obstructed(Obstacle("no-tensorrt", str(error))) from None


def _choose(setup: Setup) -> str:
    present = installed(setup.libraries)
    # Only a build has to wait for CUDA to start. Otherwise, TensorRT is imported meanwhile.
    gpu = setup.to_build and isinstance(cuda.find_device(), Device)
    usable = modules.builders(present, gpu) if setup.to_build else present
    if usable:
        return usable[0]
    reason = f"Python finds no module {' or '.join(setup.libraries)}"
    if present:
        reason = f"{present[0]} cannot build from ONNX{'' if gpu else ' without a GPU'}"
    raise Obstructed(Obstacle("no-tensorrt", reason))


def start(setup: Setup, prepare: Callable[[api.Module], object]) -> tuple[Host | None, Environment]:
    """Return the TensorRT that `setup` asks for, and what this machine has or lacks.

    `prepare` runs users' hooks, after the plugin libraries are loaded.
    """
    host = obstacle = None
    try:
        host = _host(_choose(setup))
        cuda.find_device()  # Before users' code, which could choose another GPU.
        for path in setup.plugins:
            host.load_plugin(path)
        try:
            prepare(host.trt)
        except Exception as error:
            reason = f"pytest_trt_prepare_runtime raised {type(error).__name__}: {error}"
            raise Obstructed(Obstacle("hook", reason)) from None
    except Obstructed as stop:
        obstacle = stop.obstacle
    found, library = cuda.find_device(), host.release.library if host else None
    device, no_gpu = (found, None) if isinstance(found, Device) else (None, found)
    if obstacle:
        return None, Environment(library, device, no_gpu, obstacle)
    return host, Environment(library, device, no_gpu, gpu=cuda.device_uuid() if device else None)
