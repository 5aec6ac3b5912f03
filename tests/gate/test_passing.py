"""The manifest that `--trt-save` writes."""

import json
import os
import shutil

import pytest
from support import machine, zoo
from support.commands import builder
from support.manifests import STORED
from support.plans import plan_bytes
from support.recordings import FULL
from support.replay import stand_in
from support.verdicts import validator
from support.wrapping import engine_entries, ep_context, llm_folder, torchscript

import pytest_trt
from pytest_trt.files.reading import file_digest

SAVE = "--trt-save=out"
FIRST = ("--trt-update", SAVE)


def written(path):
    document = json.loads(path.read_text())
    validator("manifest").validate(document)
    return document


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def rules(result):
    return [finding.rule for finding in result.findings]


@pytest.fixture
def save(pytester, gate, this_machine):
    """Save m.engine, or whatever else is selected, as TensorRT-RTX has run it."""
    stand_in(pytester.path / "m.engine", "relu")
    this_machine("tensorrt_rtx", "1.4.0.76")

    def run(*arguments, **keywords):
        return gate(*(arguments or ("--trt-engine=m.engine", *FIRST)), replay=True, **keywords)

    return run


def test_a_built_engine_verifies_where_it_passed(repo, request):
    assert repo.build("relu", *FIRST).status == 0
    manifest = written(repo.path / "out/m.manifest.json")
    assert manifest["engine"]["sha256"] == file_digest(repo.path / "out/m.engine")
    assert manifest["onnx"][0]["sha256"] == file_digest(repo.path / "m.onnx")
    assert manifest["contract"] == json.loads((repo.path / "trt-snapshots/m.json").read_text())
    assert manifest["ran_on"]["module"] == repo.library.module
    assert manifest["precisions"]["network"] == "FP32"
    assert {"build", "run", "reference"} <= set(manifest["checks"]["verified"])
    if repo.is_recorded:
        request.getfixturevalue("this_machine")(repo.library.module, repo.library.version)
    result = pytest_trt.verify("out/m.engine", onnx="m.onnx", snapshot="trt-snapshots/m.json")
    assert result, str(result)


@pytest.mark.builder
def test_with_no_gpu_it_says_that_the_engine_has_not_run(pytester, check_onnx, command):
    check_onnx("--saveEngine=b.plan", SAVE)
    assert "run" in written(pytester.path / "out/m.manifest.json")["checks"]["not_verified"]
    for engine in ("out/m.engine", "b.plan"):
        verdict = command("verify", engine, "--gpu=optional")
        assert verdict.status == 1
        assert verdict.errors == ["engine-not-run"]


@pytest.mark.builder
def test_with_no_gpu_a_build_of_the_same_bytes_keeps_what_a_gpu_has_shown(pytester, check_onnx):
    check_onnx("", SAVE)
    path = pytester.path / "out/m.manifest.json"
    ran_on = written(STORED / "m.manifest.json")["ran_on"]
    path.write_text(json.dumps(written(path) | {"ran_on": ran_on}))
    assert check_onnx("", SAVE).status == 0
    assert written(path)["ran_on"] == ran_on
    zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
    assert check_onnx("", *FIRST).status == 0
    assert written(path)["ran_on"] is None


class TestAnEngineFile:
    def test_it_is_copied_beside_its_manifest(self, pytester, save):
        (saved,) = save().data["saved"]
        assert saved["manifest"] == "out/m.manifest.json"
        assert files_in(pytester.path / "out") == ["m.engine", "m.manifest.json"]
        assert pytest_trt.verify("out/m.engine")

    def test_inside_the_folder_it_stays_where_it_is(self, pytester, save):
        stand_in(pytester.path / "out/1/fp16.plan", "relu")
        assert save("--trt-engine=det=out/1/fp16.plan", *FIRST).status == 0
        assert files_in(pytester.path / "out") == ["1/det.manifest.json", "1/fp16.plan"]
        assert pytest_trt.verify("out/1/fp16.plan")

    def test_a_new_engine_needs_a_new_manifest(self, pytester, save):
        save("--trt-engine=m.engine", "--trt-update", "--trt-save=.")
        stand_in(pytester.path / "m.engine", "static")
        assert save().errors == ["manifest-mismatch"]
        assert save("--trt-engine=m.engine", "--trt-update", "--trt-save=.").status == 0
        assert pytest_trt.verify("m.engine")

    @pytest.mark.parametrize("folder", ["out", "."])
    def test_each_file_of_a_model_gets_its_own(self, pytester, save, folder):
        shutil.copy("m.engine", "m.plan")
        both = ("--trt-engine=m=m.engine", "--trt-engine=m=m.plan", "--trt-update")
        saved = save(*both, f"--trt-save={folder}").data["saved"]
        assert len({each["manifest"] for each in saved}) == 2
        assert all(pytest_trt.verify(each["file"]) for each in saved)

    def test_under_xdist(self, save):
        assert save("--trt-engine=m.engine", *FIRST, "-n", "2", isolated=True).status == 0
        assert pytest_trt.verify("out/m.engine")

    def test_a_commands_engine(self, pytester, save):
        table = '[models.det]\ncommand = "cp m.engine built-1.plan"\nengine = "built-*.plan"'
        (pytester.path / "pytest-trt.toml").write_text(table)
        assert save("--trt", *FIRST).status == 0
        assert pytest_trt.verify("out/det.engine")

    def test_it_names_no_model_that_it_was_not_compared_with(self, pytester, save):
        zoo.HEALTHY["relu"].save(pytester.path / "m.onnx")
        table = '[models.m]\nengine = "m.engine"\nonnx = "m.onnx"\nreference = false'
        (pytester.path / "pytest-trt.toml").write_text(table)
        save()
        assert rules(pytest_trt.verify("out/m.engine", onnx="m.onnx")) == ["manifest-invalid"]

    def test_with_no_gpu_the_snapshot_is_not_taken_for_its_contract(self, pytester, gate, save):
        save("--trt-engine=m.engine", "--trt-update")
        assert gate("--trt-engine=m.engine", "--trt-gpu=optional", SAVE).status == 0
        assert written(pytester.path / "out/m.manifest.json")["contract"] is None

    def test_a_run_with_no_gpu_keeps_what_a_gpu_has_shown(self, gate, save):
        save()
        assert gate("--trt-engine=out/m.engine", "--trt-gpu=optional", SAVE).status == 0
        assert pytest_trt.verify("out/m.engine")


@pytest.mark.parametrize("repo", [FULL], indirect=True)
def test_checking_a_saved_engine_again_keeps_what_its_build_told(repo):
    repo.build("relu", *FIRST)
    built = written(repo.path / "out/m.manifest.json")
    (repo.path / "pytest-trt.toml").write_text('[models.m]\nengine = "out/m.engine"')
    assert repo.configured(SAVE).status == 0
    again = written(repo.path / "out/m.manifest.json")
    assert "build" not in again["checks"]["verified"]
    assert again | {"checks": None} == built | {"checks": None}


class TestAWrapper:
    def test_each_of_its_plans_needs_a_manifest(self, pytester, save):
        entries = engine_entries((pytester.path / "m.engine").read_bytes())
        (pytester.path / "w.ts").write_bytes(torchscript(entries, [*entries]))
        assert save("--trt-engine=w.ts", *FIRST).status == 0
        assert files_in(pytester.path / "out") == ["w.0.manifest.json", "w.1.manifest.json", "w.ts"]
        assert pytest_trt.verify("out/w.ts")
        (pytester.path / "out/w.1.manifest.json").unlink()
        assert rules(pytest_trt.verify("out/w.ts")) == ["manifest-missing"]

    def test_a_plan_beside_it_is_saved_and_verified_too(self, pytester, save):
        stand_in(pytester.path / "plans/a.engine", "relu")
        (pytester.path / "w.onnx").write_bytes(ep_context("plans/a.engine"))
        assert save("--trt-engine=w.onnx", *FIRST).status == 0
        assert pytest_trt.verify("out/w.onnx")
        stand_in(pytester.path / "out/plans/a.engine", "static")
        assert rules(pytest_trt.verify("out/w.onnx")) == ["manifest-mismatch"]

    def test_nothing_is_saved_through_a_link_below_the_folder(self, pytester, save):
        stand_in(pytester.path / "plans/a.engine", "relu")
        (pytester.path / "w.onnx").write_bytes(ep_context("plans/a.engine"))
        (pytester.mkdir("out") / "plans").symlink_to(pytester.mkdir("v1"))
        assert save("--trt-engine=w.onnx", *FIRST).errors == ["save-failed"]
        assert files_in(pytester.path / "v1") == []

    def test_ranks_that_only_their_own_runtime_loads_have_not_run(self, pytester, save):
        llm_folder(pytester.path / "llama", dict.fromkeys((0, 1), plan_bytes("1.4.0.76", rtx=True)))
        assert save("--trt-engine=llama", SAVE).status == 0
        assert "config.json" in files_in(pytester.path / "out/llama")
        assert rules(pytest_trt.verify("out/llama/rank1.engine")) == ["engine-not-run"]


def test_it_has_no_secret_and_no_absolute_path(pytester, save, tmp_path):
    (tmp_path / "libmine.so").write_text("code")
    pytester.makeconftest("""
        from pytest_trt import Check, NotVerified
        def pytest_trt_add_checks():
            run = lambda session, case: [NotVerified(f"{__file__} with hunter2")]
            return [Check("mine", run, cases=lambda session: ["hunter2"])]
    """)
    table = '[models.m]\ncommand = "TOKEN=hunter2 cp m.engine b.plan"\nengine = "b.plan"'
    (pytester.path / "pytest-trt.toml").write_text(table)
    assert save("--trt", *FIRST, f"--trt-plugin={tmp_path}/libmine.so").status == 0
    path = pytester.path / "out/m.manifest.json"
    assert "hunter2" not in path.read_text()
    assert "/" not in path.read_text()
    assert "mine" in written(path)["checks"]["partly_verified"]
    assert written(path)["plugins"][0]["file"] == "libmine.so"


def test_a_kill_between_the_two_files_leaves_no_pair_that_verifies(pytester, save):
    save()
    stand_in(pytester.path / "m.engine", "static")
    pytester.makeconftest("""
        import os
        from pytest_trt.files import manifests
        manifests.dumps = lambda manifest: os.kill(os.getpid(), 9)
    """)
    assert save(isolated=True).status == -9
    assert file_digest(pytester.path / "out/m.engine") == file_digest(pytester.path / "m.engine")
    assert rules(pytest_trt.verify("out/m.engine")) == ["manifest-mismatch"]


@pytest.mark.parametrize("content", ['{"sha": "of another tool"}', '{"format_version": 2}'])
def test_only_a_manifest_that_we_can_read_is_replaced(pytester, save, content):
    (pytester.mkdir("out") / "m.manifest.json").write_text(content)
    assert save().errors == ["save-failed"]
    assert os.listdir("out") == ["m.manifest.json"]  # noqa: PTH208
    assert (pytester.path / "out/m.manifest.json").read_text() == content


def test_with_no_gpu_a_command_has_no_engine_to_save(team):
    assert team.run(*FIRST).errors == ["engine-not-saved"]


@pytest.mark.gpu
@pytest.mark.builder
def test_a_real_commands_engine_verifies(team, command):
    team.write("build.py", builder(module=machine.installed().module))
    assert team.run(*FIRST).errors == []
    verdict = command("verify", "out/m.engine", "--onnx=m.onnx")
    assert verdict.status == 0, verdict.output
