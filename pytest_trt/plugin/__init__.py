"""The pytest entry point: it declares the options and the hooks.

Every pytest run imports this, so each function imports what it needs when it is called.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import pytest

from pytest_trt import hookspecs

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Generator, Sequence

pytest_plugins = ["pytest_trt.fixtures"]

RUN = "trt-session"  # The name of the plugin object of a run that has selected models.
NO_CHECK_RAN = (
    "pytest-trt: failed, since pytest ended before any check ran. "
    "Look for an option such as --help or --fixtures in addopts, and for a hook that exits."
)
_SUFFIXES = (".engine", ".plan", ".trt", ".onnx", ".ts", ".ep", ".pt2", ".pt", ".pth")
_FILES = "a file, folder or glob; NAME=PATH names the model (repeatable)"
_EXITS = ("-h", "--help", "-V", "-VV", "--version")
# The other options also serve the fixtures that need no selected model.
_ACTIVATING = (
    *("--trt", "--trt-model", "--trt-engine", "--trt-onnx", "--trt-build", "--trt-only"),
    *("--trt-update", "--trt-against", "--trt-report", "--trt-save", "--trt-require-all"),
    *("--trt-shapes", "--trt-reuse"),
)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("trt", "TensorRT engines (pytest-trt)").addoption
    add("--trt-engine", action="append", metavar="PATH", help=f"check an engine: {_FILES}")
    add("--trt-onnx", action="append", metavar="PATH", help=f"build and check ONNX: {_FILES}")
    add("--trt", action="store_true", help="check every configured model")
    add(
        "--trt-model",
        action="append",
        metavar="NAME",
        help="check only the configured models of this name or glob (repeatable)",
    )
    add("--trt-only", action="store_true", help="collect the models' checks and no other test")
    add(
        "--trt-build",
        metavar="FLAGS",
        help="build ONNX with these trtexec flags, in place of `build`",
    )
    add(
        "--trt-update",
        action="store_true",
        help="write snapshots, baselines and golden files, and list the changes",
    )
    add(
        "--trt-reuse",
        action="store_true",
        help="judge an unchanged engine by its bindings and outputs from an earlier run",
    )
    add("--trt-snapshot-dir", metavar="DIR", help="use this folder in place of trt-snapshots")
    add("--trt-against", metavar="GIT_REF", help="also judge against the snapshots at this ref")
    add(
        "--trt-gpu",
        choices=("required", "optional"),
        default="required",
        help="with optional, a missing GPU is listed as not verified and does not fail",
    )
    add(
        "--trt-timeout",
        type=float,
        metavar="SECONDS",
        help="limit for each step of the worker (default: 120, and 3600 for a build)",
    )
    add("--trt-plugin", action="append", metavar="LIB.so", help="a plugin library (repeatable)")
    add("--trt-allow-host-code", action="store_true", help="load plans that embed native code")
    add("--trt-timing-cache", metavar="FILE", help="a timing cache for builds and the fixture")
    add(
        "--trt-save",
        metavar="DIR",
        help="save each engine with its manifest, if all its checks ran and nothing failed",
    )
    add("--trt-artifacts", metavar="DIR", help="save the inputs and outputs of each wrong answer")
    add(
        "--trt-report",
        action="append",
        metavar="FILE",
        help="write a .json, .md or .html report (repeatable)",
    )
    add("--trt-shapes", metavar="NAME:SHAPE,...", help="replay this one shape in the sweep")
    add("--trt-no-auto-complete", action="store_true", help="for a Triton without auto-complete")
    add(
        "--trt-require-all",
        action="store_true",
        help="fail even if the command line leaves a check out",
    )


def runs_no_tests(option: Namespace) -> bool:
    names = (
        *("help", "collectonly", "setuponly", "setupplan"),
        *("showfixtures", "show_fixtures_per_test", "markers", "cacheshow"),
    )
    return any(getattr(option, name, False) for name in names)


def remove_old_reports(config: pytest.Config, option: Namespace) -> None:
    if (reports := getattr(option, "trt_report", None)) and not runs_no_tests(option):
        from pytest_trt.reports.formats import remove_old
        from pytest_trt.settings.options import absolute

        remove_old(absolute(config.invocation_params.dir, path) for path in reports)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A broken conftest.py or an unknown option ends the run before pytest_configure.
    remove_old_reports(early_config, early_config.known_args_namespace)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    status = yield
    if status != 0:
        return status
    if run := config.pluginmanager.get_plugin(RUN):
        return int(run.exit_status(config))
    # With one of these in addopts, pytest ends before the gate is set up.
    words = set(map(str, config.invocation_params.args))
    ended = config.option.help or config.option.version
    if ended and words.isdisjoint(_EXITS) and _is_asked(config.known_args_namespace):
        print(NO_CHECK_RAN, file=sys.stderr)
        return pytest.ExitCode.TESTS_FAILED
    return status


def _is_asked(option: Namespace) -> bool:
    given = (getattr(option, name[2:].replace("-", "_"), None) for name in _ACTIVATING)
    return any(value not in (None, False) for value in given) or _has_id(option.file_or_dir)


def _has_id(arguments: Sequence[object]) -> bool:
    """A check's id, such as model.engine::load, is a request too."""
    files = [str(word).partition("::")[0] for word in arguments if "::" in str(word)]
    return any(file.partition("#")[0].lower().endswith(_SUFFIXES) for file in files)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "trt(model=None, profile=0): the model and profile that the trt fixtures give"
    )
    if not config.option.help and (_is_asked(config.option) or _has_id(config.args)):
        from pytest_trt.plugin.imports import bypass_rewriter

        bypass_rewriter(config)
        from pytest_trt.plugin.gate_run import activate

        activate(config)
