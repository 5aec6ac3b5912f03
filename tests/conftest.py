import gc
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import machine, zoo
from support.branch import branch, configure_branch, replayed  # noqa: F401
from support.commands import team  # noqa: F401
from support.exports import exported  # noqa: F401
from support.gates import (  # noqa: F401
    broken_project,
    cached_engines,
    check_engine,
    check_onnx,
    in_actions,
    run_users_test,
    usual_umask,
)
from support.gpu import real_relu, whole_gpu  # noqa: F401
from support.history import history, released  # noqa: F401
from support.manifests import this_machine  # noqa: F401
from support.pipelines import engine_pair  # noqa: F401
from support.plans import ROOT
from support.repo import Recorder, lean_repo, repo  # noqa: F401
from support.sources import held  # noqa: F401
from support.upgrades import upgrade  # noqa: F401
from support.verdicts import Verdict, validator

# pytester unloads what an in-process run imports, and extension modules do not survive that.
import pytest_trt.plugin.gate_run
import pytest_trt.public  # noqa: F401
from pytest_trt.cli import main
from pytest_trt.runtime import host, modules

pytest_plugins = ["support.recording_use"]


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="add to tests/recorded/; needs a GPU")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    if config.option.record:
        config.pluginmanager.register(Recorder())
    if zoo.ENGINES not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ[zoo.ENGINES] = folder.name


def pytest_make_parametrize_id(val, argname):
    # An archive's bytes hold the time, and xdist's workers have to agree on the ids.
    return argname if isinstance(val, bytes) else None


def pytest_collection_finish():
    gc.freeze()  # Or each collection of garbage walks through thousands of items.


def _new_folder(tmp_path_factory):
    """pytest's `mktemp` lists all earlier folders, and there are thousands."""
    (parent := tmp_path_factory.getbasetemp() / "runs").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not machine.has_gpu():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("builder") and not modules.builders(
        host.installed(), machine.has_gpu()
    ):
        pytest.skip("needs a TensorRT that can build on this machine")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory, request):
    """Keep the runs under test from the real cache, the real job summary and other plugins."""
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "PYTEST_TRT_LIBRARY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", str(_new_folder(tmp_path_factory)))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_trt.plugin")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "200")
    if not request.node.get_closest_marker("gpu"):
        machine.has_gpu()
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif machine.provides(machine.installed(), "TensorRT 8"):
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support/site"), prepend=os.pathsep)


@pytest.fixture
def gate(pytester, tmp_path_factory):
    """Run pytest in pytester's folder. Whatever it writes has to fit the schemas."""

    def run(*arguments, replay=False, isolated=False, may_break=False):
        report = _new_folder(tmp_path_factory) / "report.json"
        plugins = ["-p", "support.replay"] if replay else []
        plugins += ["-p", "xdist.plugin"] if "-n" in arguments else []
        runner = pytester.runpytest_subprocess if isolated else pytester.runpytest_inprocess
        result = runner(*plugins, *arguments, f"--trt-report={report}")
        data = json.loads(report.read_text()) if report.exists() else {}
        if data:
            validator("report").validate(data)
            assert (data["verdict"] == "failed") == (result.ret != 0)
            for update in data["updates"]:
                for path in pytester.path.glob(f"**/{update['file'].rpartition('/')[2]}"):
                    kind = path.stem if "baselines" in path.parts else "snapshot"
                    if path.suffix == ".json":
                        validator(kind).validate(json.loads(path.read_text()))
        output = f"{result.stdout}\n{result.stderr}"
        assert "INTERNALERROR" not in output
        assert may_break or "internal-error" not in output, output
        return Verdict(result.ret, output, data)

    return run


@pytest.fixture
def command(pytester, capsys):
    """Run `pytest-trt` in pytester's folder, with JSON output unless `text`."""

    def run(*arguments, text=False):
        capsys.readouterr()
        status = main([*map(str, arguments), *([] if text else ["--format", "json"])])
        out, err = capsys.readouterr()
        data = {} if text else json.loads(out)
        for finding in data.get("findings", ()):
            validator("finding").validate(finding)
        return Verdict(status, out + err, data)

    return run


@pytest.fixture
def git(pytester):
    def run(*arguments):
        identity = ("-c", "user.name=ci", "-c", "user.email=ci@example.com")
        return subprocess.check_output(["git", *identity, *map(str, arguments)], text=True)

    run.commit = lambda: (run("add", "--all"), run("commit", "--allow-empty", "-m", "change"))
    return run
