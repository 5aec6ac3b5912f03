"""Only the command line can leave a check out, or approve a break."""

import json

import pytest
from support.replay import stand_in

ENGINE = "--trt-engine=m.engine"
FILES = {
    "pytest.ini": "[pytest]\naddopts = {}".format,
    "tox.ini": "[pytest]\naddopts = {}".format,
    "setup.cfg": "[tool:pytest]\naddopts = {}".format,
    "pyproject.toml": lambda text: f"[tool.pytest.ini_options]\naddopts = {json.dumps(text)}",
}

pytestmark = pytest.mark.usefixtures("broken_project")


@pytest.fixture
def run(pytester, gate):
    def run(addopts, *typed, **keywords):
        pytester.makeini(f"[pytest]\nmarkers = unit\naddopts = {addopts}")
        return gate(*typed, replay=True, **keywords)

    return run


@pytest.mark.parametrize("place", [*FILES, "variable", "override", "conftest"])
def test_wherever_a_deselection_is_set(pytester, gate, monkeypatch, place):
    if place in FILES:
        (pytester.path / place).write_text(FILES[place]("-m unit"))
    elif place == "variable":
        monkeypatch.setenv("PYTEST_ADDOPTS", "-m unit")
    elif place == "conftest":
        pytester.makeconftest(
            "def pytest_sessionstart(session): session.config.option.markexpr = 'unit'"
        )
    pytester.makepyfile(test_own="import pytest\n@pytest.mark.unit\ndef test_own(): pass")
    verdict = gate(ENGINE, *(["-o", "addopts=-m unit"] * (place == "override")), replay=True)
    assert verdict.errors == ["check-not-run"]
    assert "`-m unit` is set by addopts" in verdict.output


@pytest.mark.parametrize(
    "addopts",
    [
        "-k own",
        "--deselect m.engine::contract",
        "m.engine::load",
        "--co",
        "--setup-only",
        "--fixtures",
    ],
)
def test_whatever_leaves_checks_out(run, addopts):
    assert run(addopts, ENGINE).errors == ["check-not-run"]


@pytest.mark.parametrize("addopts", ["--lf", "--sw", "--sw-skip"])
def test_pytests_memory_of_a_failure(pytester, run, addopts):
    pytester.makepyfile(test_own="def test_a(): assert 0\ndef test_b(): assert 0")
    run(addopts, ENGINE)
    stand_in(pytester.path / "m.engine", "relu")
    pytester.makepyfile(test_own="def test_a(): pass\ndef test_b(): pass")
    assert run(addopts, ENGINE).errors == ["check-not-run"]


@pytest.mark.parametrize("addopts", ["--help", "-VV", "--markers", "--cache-show"])
def test_whatever_ends_pytest_early(pytester, run, addopts):
    verdict = run(addopts, ENGINE)
    assert verdict.status == 1
    assert "pytest-trt: failed" in verdict.output
    assert pytester.runpytest().ret == 0
    assert run("", ENGINE, addopts).status == 0


def test_under_xdist(run):
    assert run("-k own", ENGINE, "-n", "1", isolated=True).errors == ["check-not-run"]


@pytest.mark.parametrize("addopts", ["-m unit", "--deselect m.engine::contract"])
def test_a_typed_option_excuses_only_its_own_checks(run, addopts):
    verdict = run(addopts, ENGINE, "--deselect=m.engine::load")
    assert verdict.errors == ["check-not-run"]
    assert "m.engine::contract" in verdict.finding("check-not-run")["message"]
    assert "m.engine::load" not in verdict.finding("check-not-run")["message"]


@pytest.mark.parametrize(
    ("addopts", "typed"),
    [
        ("-m 'not unit'", ()),
        ("--deselect test_own.py --ff", ()),
        ("-m unit", ("-m", "")),
        ("-k own", ("-o", "addopts=")),
    ],
)
def test_addopts_that_leave_every_check_in(pytester, run, addopts, typed):
    stand_in(pytester.path / "m.engine", "relu")
    assert run(addopts, ENGINE, *typed).data["verdict"] == "passed"


@pytest.mark.parametrize("option", ["--trt-update", "--trt-shapes=x:1x3", "--trt-model=m"])
def test_an_option_of_ours_that_weakens_every_run_is_refused(pytester, run, option):
    (pytester.path / "pytest-trt.toml").write_text('models.m.engine = "m.engine"')
    stored = (pytester.path / "trt-snapshots/m.json").read_text()
    verdict = run(option, "--trt")
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert f"{option.partition('=')[0]} is set by addopts" in verdict.output
    assert (pytester.path / "trt-snapshots/m.json").read_text() == stored


def test_addopts_can_hold_an_option_that_a_conftest_requires(pytester, run):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--site', required=True)")
    assert run("--site=lab", "test_own.py", ENGINE, "m.engine::load").status == 0


def test_a_conftest_cannot_ask_for_an_update(pytester, run):
    pytester.makeconftest("def pytest_configure(config): config.option.trt_update = True")
    assert run("", ENGINE).status == pytest.ExitCode.USAGE_ERROR


def test_build_flags_cannot_replace_those_of_the_settings(pytester, run):
    (pytester.path / "n.onnx").touch()
    (pytester.path / "pytest-trt.toml").write_text(
        'models.n = { onnx = "n.onnx", build = "--fp16" }'
    )
    assert "--trt-build is set by addopts" in run("--trt-build=--noTF32", "--trt").output


@pytest.mark.parametrize(
    ("addopts", "typed", "status"),
    [("", ENGINE, 0), ("", "--trt-model=m", 0), ("", "--trt", 1), (ENGINE, "-q", 1)],
)
def test_a_users_test_of_a_model_that_is_not_selected(pytester, run, addopts, typed, status):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text('models.m.engine = "m.engine"')
    (pytester.path / "trt-snapshots/n.json").write_text("")
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.trt('n')\ndef test_it(trt_engine): pass"
    )
    verdict = run(addopts, typed)
    assert verdict.status == status
    assert "n is not selected" in verdict.output or "n, which is not selected" in verdict.output
