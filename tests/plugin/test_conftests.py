"""A conftest.py's hooks count, wherever pytest is started and whatever it collects."""

import pytest
from support import zoo
from support.replay import stand_in

from pytest_trt.plugin import conftests

RULE = """
from pytest_trt import Check, Rule
NEVER = Rule("never", "error", "It always fails.", "To show that it ran.", "None.")
"""
HOOKS = {
    "add_checks": """
def pytest_trt_add_checks():
    return [Check("never", lambda session: [NEVER.finding("No.")], [NEVER])]
""",
    "check": """
def pytest_trt_rules(): return [NEVER]
def pytest_trt_check(): return [NEVER.finding("No.")]
""",
}
UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.fixture
def project(pytester):
    def write(conftest, source=RULE + HOOKS["check"], root="."):
        stand_in(pytester.path / root / "m.engine", "relu")
        (pytester.path / root / "pytest-trt.toml").write_text('models.m.engine = "m.engine"')
        (folder := pytester.path / conftest).mkdir(parents=True, exist_ok=True)
        (folder / "conftest.py").write_text(source)

    return write


@pytest.fixture
def run(gate):
    return lambda *options: gate(
        "--trt", "--trt-update", *options, replay=True, isolated="-n" in options
    )


@pytest.mark.parametrize("options", [[], ["--trt-only"], ["--trt-only", "-n", "1"]])
@pytest.mark.parametrize("hook", HOOKS)
def test_one_in_a_folder_of_tests(project, run, hook, options):
    project("tests/unit", RULE + HOOKS[hook])
    assert run(*options).errors == ["never"]


@pytest.mark.parametrize("hook", HOOKS)
def test_one_of_a_project_that_pytest_does_not_collect(pytester, project, run, hook):
    project("vision", RULE + HOOKS[hook], root="vision")
    pytester.mkdir("tests"), pytester.makeini("[pytest]\ntestpaths = tests")
    assert run().errors == ["never"]


def test_the_roots_from_a_subfolder(pytester, project, run, monkeypatch):
    project(".")
    monkeypatch.chdir(pytester.mkdir("sub"))
    assert run().errors == ["never"]


@pytest.mark.parametrize(
    ("folder", "option"), [("a", "--ignore=a"), ("build", "-q"), ("a", "b"), (".", "--noconftest")]
)
def test_one_that_pytest_leaves_out(pytester, project, run, folder, option):
    project(folder), pytester.mkdir("b")
    assert run("--trt-only", option).status == 0


@pytest.mark.parametrize("options", [[], ["--trt-only"]])
def test_those_above_it_are_loaded_first(pytester, project, run, options):
    project("a/b", f"import helper_of_a{RULE}{HOOKS['check']}")
    (pytester.mkdir("lib") / "helper_of_a.py").touch()
    above = f"import sys\nsys.path.append({str(pytester.path / 'lib')!r})"
    (pytester.path / "a" / "conftest.py").write_text(above)
    assert run(*options).errors == ["never"]


@pytest.mark.parametrize("ignore", ['collect_ignore = ["b"]', 'collect_ignore_glob = ["*/c"]'])
def test_one_that_a_conftest_above_leaves_out(pytester, project, run, ignore):
    project("a/b/c")
    (pytester.path / "a" / "conftest.py").write_text(ignore)
    assert run().status == 0


def test_one_with_no_hook_of_ours_is_not_imported(project, run):
    project("a", "import absent")
    assert run("--trt-only").status == 0


@pytest.mark.parametrize("hook", HOOKS)
def test_one_outside_git_with_no_configuration(pytester, project, gate, hook):
    project("a/b", RULE + HOOKS[hook])
    (pytester.path / "pytest-trt.toml").unlink()
    assert gate(*UPDATE, "--trt-only", replay=True).errors == ["never"]


def test_too_many_folders_outside_a_project_are_refused(pytester, project, gate, monkeypatch):
    monkeypatch.setattr(conftests, "MAX_FOLDERS", 2)
    project("a/b/c", "")
    assert gate(*UPDATE, replay=True).status == 0
    (pytester.path / "pytest-trt.toml").unlink()
    assert "over 2 folders" in gate(*UPDATE, replay=True).output
    assert gate(*UPDATE, "--noconftest", replay=True).status == 0


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("from rules import *", ["a/rules.py"]),
        ("from .rules import *", ["a/__init__.py", "a/rules.py"]),
        ("from between import *", ["a/between.py", "a/rules.py"]),
        ("import sys; sys.path.append('lib')\nfrom rules import *", ["lib/rules.py"]),
    ],
)
def test_one_that_imports_its_hooks_with_a_star(pytester, project, run, source, files):
    project("a", source), pytester.mkdir("lib")
    for file in files:
        text = {"rules": RULE + HOOKS["add_checks"], "between": "from rules import *"}
        (path := pytester.path / file).write_text(text.get(path.stem, ""))
    assert run("--trt-only").errors == ["never"]


def test_a_projects_conftest_that_names_its_hooks_as_a_plugin(pytester, project, run):
    project("a", 'pytest_plugins = ["rules"]', root="a")
    (pytester.path / "a/rules.py").write_text(RULE + HOOKS["check"])
    assert run("--trt-only").errors == ["never"]


def test_a_star_that_brings_no_hook_is_not_imported(pytester, project, run):
    project("a", "from typing import *\nfrom helpers import *")
    (pytester.path / "a/helpers.py").write_text("import absent\nfrom helpers import *")
    assert run("--trt-only").status == 0


def test_one_behind_a_link(pytester, project, run):
    project(".a"), (pytester.path / "a").symlink_to(".a")
    (pytester.path / ".a/loop").symlink_to(".")
    assert run("--trt-only").errors == ["never"]


def test_one_of_another_checkout_is_left_alone(pytester, project, run):
    project("vendor/a"), (pytester.path / "vendor/.git").touch()
    assert run("--trt-only").status == 0


def test_one_counts_for_a_check_that_is_selected_by_its_id(project, run):
    project("a/b")
    assert run("m.engine::contract").errors == ["never"]


def test_addopts_cannot_leave_them_all_out(pytester, project, run):
    project("a"), pytester.makeini("[pytest]\naddopts = --noconftest")
    assert "--noconftest is set by addopts" in run().output


def test_one_that_cannot_be_imported(project, run):
    project("a", f"import absent{HOOKS['check']}")
    verdict = run("--trt-only")
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert "No module named 'absent'" in verdict.output


def test_its_fixtures_stay_in_its_folder(pytester, project, run):
    project("a", "import pytest\ndef pytest_trt_check(): ...\n@pytest.fixture\ndef own(): return 1")
    pytester.makepyfile(**{"a/test_a": "def test_in(own): assert own"})
    pytester.makepyfile(test_b="def test_out(request): request.getfixturevalue('own')")
    assert "1 failed, 7 passed" in run().output


def test_a_snapshot_that_one_fetches_at_the_start_is_judged(pytester, project, gate):
    project(".", "")
    gate("--trt", "--trt-update", replay=True)
    pytester.makeconftest("""
        def pytest_sessionstart(session):
            path = session.config.rootpath / "trt-snapshots/m.json"
            path.write_text(path.read_text().replace('"y"', '"released"'))
    """)
    assert gate("--trt", replay=True).errors == ["tensor-renamed"]


@pytest.mark.gpu
@pytest.mark.builder
def test_the_hooks_of_a_subfolder(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    (pytester.path / "pytest-trt.toml").touch()
    (pytester.mkdir("unit") / "conftest.py").write_text(
        "import numpy, pathlib\n"
        "def pytest_trt_prepare_runtime(model): pathlib.Path(f'{model}.prepared').touch()\n"
        "def pytest_trt_inputs(shapes): return {'x': numpy.full(shapes['x'], 5, 'float32')}"
    )
    assert gate(*UPDATE, "--trt-only").status == 0
    assert (pytester.path / "m.prepared").exists()
