"""pytest's options, hooks and terminal, as `Options`."""

from __future__ import annotations

import contextlib
import inspect
import os
from functools import partial

import pytest

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.requests import Preparer
from pytest_trt.plugin.typed import is_added
from pytest_trt.reports.text import inert
from pytest_trt.settings.options import Hooks, Options, absolute
from pytest_trt.trtexec.shapes import parse_shapes

_SELECTING = ("trt_engine", "trt_onnx", "trt_model")


def options_of(config: pytest.Config) -> Options:
    option, start = config.option, config.invocation_params.dir
    path = partial(absolute, start)
    return Options(
        start=start,
        run_id=getattr(config, "workerinput", {}).get("testrunuid") or os.urandom(16).hex(),
        patterns=(
            *(("engine", value) for value in option.trt_engine or ()),
            *(("onnx", value) for value in option.trt_onnx or ()),
        ),
        configured=option.trt and not option.trt_model,
        models=tuple(option.trt_model or ()),
        models_are_typed=not (option.trt and not option.trt_model)
        and not any(is_added(config, name) for name in _SELECTING),
        build=option.trt_build,
        plugins=tuple(map(path, option.trt_plugin or ())),
        allow_host_code=option.trt_allow_host_code,
        timing_cache=path(option.trt_timing_cache) if option.trt_timing_cache else None,
        timeout=option.trt_timeout,
        update=option.trt_update,
        reuse=option.trt_reuse,
        snapshot_dir=path(option.trt_snapshot_dir) if option.trt_snapshot_dir else None,
        against=option.trt_against,
        gpu_optional=option.trt_gpu == "optional",
        require_all=option.trt_require_all,
        shapes=None
        if option.trt_shapes is None
        else parse_shapes("--trt-shapes", option.trt_shapes),
        auto_complete=not option.trt_no_auto_complete,
        save=path(option.trt_save) if option.trt_save else None,
        artifacts=path(option.trt_artifacts) if option.trt_artifacts else None,
        reports=tuple(map(path, option.trt_report or ())),
        hooks=Hooks(
            partial(_preparers, config), config.hook.pytest_trt_inputs, config.hook.pytest_trt_check
        ),
        show_progress=partial(_show_progress, config),
    )


def _preparers(config: pytest.Config) -> tuple[Preparer, ...]:
    """Return the implementations of `pytest_trt_prepare_runtime`, in the order of their calls."""
    found = []
    for hook in reversed(config.hook.pytest_trt_prepare_runtime.get_hookimpls()):
        module = hook.plugin
        if not inspect.ismodule(module) or module.__file__ is None:
            raise UsageError(
                f"pytest_trt_prepare_runtime of {hook.plugin_name} has to be a function of a "
                "module, so that the worker can import it."
            )
        name = hook.function.__name__
        found.append(Preparer(module.__name__, module.__file__, name, hook.argnames))
    return tuple(found)


def _show_progress(config: pytest.Config, line: str) -> None:
    capture = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        write_progress(config, line)


def write_progress(config: pytest.Config, line: str) -> None:
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        terminal.write(f"\n{inert(line)} ", flush=True)
