"""Which files are checked, their names and ids, and the configuration."""

import os
import subprocess
import sys

import pytest
from support.replay import stand_in


@pytest.fixture
def selected(pytester, gate):
    """Create engines, and return {id: model name} of those that the arguments select."""

    def run(files, *arguments):
        for file in files.split():
            stand_in(pytester.path / file, "relu")
        verdict = gate(*arguments, "-k", "file and not run", replay=True)
        assert verdict.status == 0, verdict.output
        return {model["id"]: model["name"] for model in verdict.data["models"]}

    return run


def test_files_folders_and_globs(selected):
    files = "a.engine out/b.PLAN out/deep/c.trt out/notes.txt out/.hidden/d.engine x=1/e.bin"
    assert selected(files, "--trt-engine=out") == {"out/b.PLAN": "b", "out/deep/c.trt": "c"}
    assert selected("", "--trt-engine=**/*.engine", "--trt-engine=./a.engine") == {"a.engine": "a"}
    assert selected("", "--trt-engine=x=1/e.bin") == {"x=1/e.bin": "e"}
    assert selected("", "--trt-engine=detector=a.engine") == {"a.engine": "detector"}


def test_triton_versions_and_per_gpu_files_share_a_name(pytester, selected):
    files = "r/det/1/model.plan r/det/2/model.plan r/det/2/t4.plan r/det/config.pbtxt"
    files += " r/cls/1/model.plan"
    assert sorted(selected(files, "--trt-engine=r").values()) == ["cls", "det", "det", "det"]


def test_two_models_with_one_name(gate, selected):
    assert len(selected("a/m.engine b/m.engine", "--trt-engine=m=*/m.engine")) == 2
    verdict = gate("--trt-engine=*/m.engine")
    assert verdict.status == 4
    assert "would share the snapshot of m" in verdict.output


def test_configured_models(pytester, selected, monkeypatch):
    pytester.makepyprojecttoml('[tool.pytest-trt.models.detector]\nengine = "build/d.engine"')
    assert selected("build/d.engine new.engine", "--trt") == {"build/d.engine": "detector"}
    assert selected("", "--trt", "--trt-engine=detector=new.engine") == {"new.engine": "detector"}
    monkeypatch.chdir("build")
    assert selected("", "--trt-engine=d.engine") == {"build/d.engine": "detector"}


def test_one_file_in_two_models(pytester, selected):
    pytester.makefile(
        ".toml", **{"pytest-trt": 'models.a.engine = "m.plan"\nmodels.b.engine = "m.plan"'}
    )
    assert selected("m.plan", "--trt") == {"a@m.plan": "a", "b@m.plan": "b"}


def test_ids_outside_the_project_are_unique_and_work_as_arguments(pytester, gate, tmp_path):
    for name in "ab":
        stand_in(tmp_path / name / "model.plan", "relu")
    options = [f"--trt-engine={name}={tmp_path / name}" for name in "ab"]
    verdict = gate(*options, "--trt-update", "-n", "2", replay=True, isolated=True)
    assert len(verdict.ids("passed")) == 12
    assert gate(*options, "b/model.plan::run[profile0-max]", replay=True).ids("passed") == [
        "b/model.plan::run[profile0-max]"
    ]
    assert (pytester.path / "trt-snapshots/a.json").exists()


def test_a_printed_id_is_enough(pytester, gate, monkeypatch):
    pytester.makeini("[pytest]")
    pytester.makefile(".toml", **{"pytest-trt": ""})
    pytester.makepyfile("def test_mine(): assert False")
    stand_in(pytester.path / "build/m.engine", "relu")
    monkeypatch.chdir(pytester.mkdir("elsewhere"))
    output = gate("--trt-engine=../build", "-v", replay=True).output
    printed = next(line.split()[0] for line in output.splitlines() if "::load" in line)
    verdict = gate(printed, replay=True)
    assert (verdict.status, verdict.ids("passed")) == (0, ["build/m.engine::load"])
    assert len(gate("../build/m.engine::run", replay=True).ids("passed")) == 3


def test_an_id_from_the_projects_root_works_in_a_subfolder(pytester, gate, monkeypatch):
    pytester.mkdir(".git")
    monkeypatch.chdir(stand_in(pytester.path / "up/m.engine", "relu").parent)
    assert gate("up/m.engine::load", replay=True).ids("passed") == ["up/m.engine::load"]


def test_settings_that_miss_their_model_are_pointed_out(pytester, gate):
    stand_in(pytester.path / "sub/det_v2.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text("models.det.accepts = [{ x = [9, 9] }]")
    assert gate("--trt-engine=sub", "--trt-update", replay=True).rules() == ["settings-unused"]


def test_a_usage_error_leaves_no_old_verdict(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    reports = ("--trt-report=r.json", "--trt-report=r.md")
    gate("--trt-engine=m.engine", "--trt-update", *reports, replay=True)
    (pytester.path / "mine.json").write_text("{}")
    assert gate("--trt-engine=absent", *reports, "--trt-report=mine.json").status == 4
    assert [path.name for path in pytester.path.glob("*.[jm][sd]*")] == ["mine.json"]


def test_snapshots_lie_at_the_git_root_unless_told(pytester, gate, monkeypatch):
    pytester.mkdir(".git")
    monkeypatch.chdir(stand_in(pytester.path / "deep/m.engine", "relu").parent)
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    gate("--trt-engine=m.engine", "--trt-update", "--trt-snapshot-dir=here", replay=True)
    found = sorted(str(path.relative_to(pytester.path)) for path in pytester.path.glob("**/m.json"))
    assert found == ["deep/here/m.json", "trt-snapshots/m.json"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--trt-engine=absent.engine", "matches no file"),
        ("--trt-engine=m.engine --trt-engine=*.plan", "matches no file"),
        ("--trt-engine=", "matches no file"),
        ("--trt-onnx=.", "matches no file"),
        ("--trt", "lists none"),
        ("--trt-only", "No model is selected"),
        ("--trt-update", "No model is selected"),
        ("--trt-engine=../up=m.engine", "cannot name a model"),
        ("--trt-engine=m.engine --trt-build=--fp16", "only engines are selected"),
        ("--trt-engine=m.engine --trt-plugin=absent.so", "does not exist"),
        ("--trt-engine=m.engine --trt-timeout=0", "--trt-timeout"),
        ("--trt-engine=m.engine --trt-report=r.xml", ".md or .html"),
        ("--trt-engine=m.engine --trt-report=trt-snapshots/m.json", "would overwrite"),
        ("--trt-engine=m.engine --trt-against=", "is empty"),
        ("--trt-engine=m.engine --trt-against=main", "not in a git checkout"),
        ("--trt-build=--fp16", "No model is selected"),
        ("--trt-engine=m.engine other.engine", "Repeat the option"),
        ("absent.engine::load", "Add --trt-engine=PATH"),
        ("m.engine::laod", "Did you mean load?"),
    ],
)
def test_usage_errors(pytester, gate, arguments, words):
    stand_in(pytester.path / "m.engine", "relu")
    verdict = gate(*arguments.split())
    assert verdict.status == 4
    assert words in verdict.output


@pytest.mark.parametrize("pattern", ["engines", "engines/*.engine"])
def test_an_engine_that_a_folder_has_lost_fails(pytester, gate, pattern):
    for name in "ab":
        stand_in(pytester.path / f"engines/{name}.engine", "relu")

    def verdict(settings=""):
        (pytester.path / "pytest-trt.toml").write_text(settings)
        data = gate(f"--trt-engine={pattern}", "--trt-update", replay=True).data
        return data["verdict"], *(gap["reason"] for gap in data["not_verified"])

    assert verdict() == ("passed",)
    (pytester.path / "engines/b.engine").unlink()
    assert verdict() == ("failed", "b, for which no file is selected or configured")
    assert verdict('models.b.engine = "engines/b.engine"') == (
        "failed",
        "b, whose file engines/b.engine is not there",
    )
    assert verdict('models.b.engine = "elsewhere/b.engine"') == ("passed",)
    (pytester.path / "engines/b.engine").mkdir()  # A folder with no engine in it.
    assert verdict('models.b.engine = "engines/b.engine"')[0] == "failed"


def test_many_files_with_one_gap_take_one_line(pytester, gate):
    for name in "abcdef":
        stand_in(pytester.path / f"engines/{name}.engine", "relu")
    verdict = gate("--trt-engine=engines", "--trt-gpu=optional")
    assert "engines/e.engine and 1 more: load, " in verdict.output
    assert len({gap["check"].partition("::")[0] for gap in verdict.data["not_verified"]}) == 6


def test_a_parameter_that_looks_like_an_id_selects_nothing(pytester):
    pytester.makepyfile(
        test_it="import pytest\n@pytest.mark.parametrize('a', ['m.engine::load'])\ndef test_a(a): 0"
    )
    pytester.runpytest("test_it.py::test_a[m.engine::load]").assert_outcomes(passed=1)


@pytest.mark.parametrize("pattern", ["v", "v/*/m.engine", "**/*.engine"])
def test_a_folder_that_cannot_be_read_is_not_passed_over(pytester, pattern):
    # Without its capabilities, root has to mind a file's mode too.
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if plain and subprocess.call([" ".join([*plain, "true"])], shell=True):
        pytest.skip("root cannot give up its capabilities here")
    for folder in ("1", "2", "lost+found"):
        stand_in(pytester.path / f"v/{folder}/m.engine", "relu")
    command = [*plain, sys.executable, "-m", "pytest", f"--trt-engine=m={pattern}", "--trt-only"]
    try:
        (pytester.path / "v/lost+found").chmod(0)
        assert pytester.run(*command, "--collect-only").ret == 0
        (pytester.path / "v/2").chmod(0)
        done = pytester.run(*command, "--collect-only")
    finally:
        for folder in (pytester.path / "v").iterdir():
            folder.chmod(0o755)
    assert (done.ret, "v/2 cannot be read" in str(done.stderr)) == (4, True)
