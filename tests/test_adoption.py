"""What a newcomer does: install it, and run the examples."""

import os
import re
import shutil
import sys

import pytest
from support import zoo
from support.plans import ROOT
from support.shell import shell

README = (ROOT / "README.md").read_text(encoding="utf-8")
# Nothing is fetched: what the project needs is installed already.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}


@pytest.fixture
def clone(tmp_path):
    junk = shutil.ignore_patterns(".[a-z]*[a-z]", "__pycache__", "*.onnx", "*.engine", "*.plan")
    return shutil.copytree(ROOT, tmp_path / "clone", ignore=junk)


def git_url(clone):
    identity = "-c user.name=ci -c user.email=ci@example.com"
    shell(f"git init -q; git add -A; git {identity} commit -qm all", clone)
    return f"git+file://localhost{clone}"


@pytest.mark.builder
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_it_installs_and_runs_outside_the_checkout(pytester, clone, tmp_path, source):
    if source == "git":
        requirement = git_url(clone)
    else:
        shell(f"{sys.executable} -m hatchling build -t {source} -d {tmp_path}/dist", clone)
        requirement = f"{tmp_path}/dist/*"
    site = tmp_path / "site"
    shell(f"{sys.executable} -m pip install --target {site} {requirement}", tmp_path, **OFFLINE)
    shutil.rmtree(clone)
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    pytester.makepyfile(f"""
        def test_the_installed_copy_is_used():
            import pytest_trt
            assert pytest_trt.__file__.startswith("{site}")
    """)
    job = f"{sys.executable} -m pytest --trt-onnx=m.onnx --trt-gpu=optional"
    output = shell(
        f"{job} --trt-update; {job} --trt-report=r.json;"
        f" {site}/bin/pytest-trt report r.json -o r.html",
        pytester.path,
        PYTHONPATH=f"{site}{os.pathsep}{os.environ['PYTHONPATH']}",
        PYTEST_PLUGINS="",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="",
    )
    assert output.count("4 passed, 5 skipped") == 2
    assert "Builder config" in (pytester.path / "r.html").read_text()


def test_the_manuals_installs(clone):
    text = README + (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for command in set(re.findall(r"pip install [^`#]+", text.replace("git+URL", git_url(clone)))):
        command = command.replace("<13", "")  # Only one version is installed.
        output = shell(f"{sys.executable} -m {command} ", clone, **OFFLINE, PIP_DRY_RUN="1")
        assert "Would install pytest-trt" in output.replace("_", "-")
    declared = re.findall(r"^([\w-]+) = \[", (clone / "pyproject.toml").read_text(), re.MULTILINE)
    assert set(",".join(re.findall(r'"\.\[(.+?)\]"', text)).split(",")) <= set(declared)


@pytest.mark.builder
@pytest.mark.parametrize("command", re.findall(r"`(make \w+)`", README))
def test_the_readmes_make_targets(clone, command):
    (clone / ".venv/bin").mkdir(parents=True)
    for name, arguments in (("python", ""), ("pytest", "-m pytest")):
        (clone / ".venv/bin" / name).write_text(
            f'#!/bin/sh\nexec {sys.executable} {arguments} "$@"'
        )
        (clone / ".venv/bin" / name).chmod(0o755)
    (clone / ".venv/installed").touch()
    only = {
        "ARGS": "tests/checks/outputs/test_shape_space.py",
        "PYTEST_PLUGINS": "",
        "MAKEFLAGS": "",
    }
    assert " passed" in shell(command, clone, **only, PYTEST_DISABLE_PLUGIN_AUTOLOAD="")


@pytest.mark.gpu
@pytest.mark.builder
def test_the_quickstart_on_a_gpu(pytester, gate):
    shutil.copytree(ROOT / "examples/quickstart", pytester.path, dirs_exist_ok=True)
    shell(f"{sys.executable} export.py", pytester.path)
    flags = re.search(r"--trt-build='(.*)'", (ROOT / "Makefile").read_text())[1]
    verdict = gate("--trt-onnx=classifier.onnx", f"--trt-build={flags}", isolated=True)
    assert verdict.data["verdict"] == "passed", verdict.output
