"""The GitHub action's own shell steps, and the example workflows."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import zoo
from support.plans import ROOT
from support.replay import stand_in

EXAMPLE = ROOT / "examples/model-repo"


def run_step(step, values, tmp_path, **environment):
    """Run a `run:` step as the runner does, and return its exit status and its outputs."""

    def expand(text):
        return re.sub(r"\$\{\{ (.+?) \}\}", lambda match: values[match[1]], text)

    assert "${{" not in step["run"]
    outputs = tmp_path / "outputs"
    outputs.write_text("")
    variables = {name: expand(value) for name, value in step.get("env", {}).items()}
    status = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=expand(step.get("working-directory", ".")),
        env={**os.environ, **variables, **environment, "GITHUB_OUTPUT": str(outputs)},
    ).returncode
    return status, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


class TestAction:
    @pytest.fixture
    def action(self, tmp_path):
        definition = yaml.safe_load((ROOT / "action.yml").read_text())

        def run(head="", base="", queue="", **given):
            inputs = {name: spec.get("default", "") for name, spec in definition["inputs"].items()}
            inputs |= {"python": sys.executable, "args": "-p\nsupport.replay", **given}
            values = {f"inputs.{name}": value for name, value in inputs.items()}
            values["github.event.pull_request.head.sha"] = head
            values["github.event.pull_request.base.sha"] = base
            values["github.event.merge_group.base_sha"] = queue
            for step in (step for step in definition["runs"]["steps"] if "run" in step):
                status, outputs = run_step(step, values, tmp_path, GITHUB_WORKSPACE=str(Path.cwd()))
                values |= {f"steps.{step['id']}.outputs.{k}": v for k, v in outputs.items()}
                if status:
                    break
            run.values = values
            return status, values.get("steps.check.outputs.verdict")

        return run

    @pytest.fixture(autouse=True)
    def _project(self, pytester, gate):
        stand_in(pytester.path / "m.engine", "relu")
        pytester.makefile(".toml", **{"pytest-trt": 'models.m.engine = "m.engine"'})
        pytester.makepyfile("def test_not_the_actions_business(): assert False")
        gate("--trt", "--trt-update", "--trt-only", replay=True)

    def test_passes(self, pytester, action):
        assert action() == (0, "passed")
        assert action(gpu="optional", args="") == (0, "incomplete")
        stand_in(pytester.path / "a b; $(touch x).engine", "relu")
        assert action(engine="m.engine\r\n  m=a b; $(touch x).engine\n") == (0, "passed")
        assert not (pytester.path / "x").exists()

    @pytest.mark.parametrize(
        "addopts", ['-k "not contract"', "--collect-only", "--help", "--trt-update"]
    )
    def test_a_pull_requests_addopts_cannot_switch_checks_off(self, pytester, action, addopts):
        stand_in(pytester.path / "m.engine", "static")
        (pytester.path / "trt-report.json").write_text('{"verdict": "passed"}')
        pytester.makeini(f"[pytest]\naddopts = {addopts}")
        assert action() == (1, "failed")

    def test_reuse_keeps_its_facts_in_the_folder_that_is_cached(self, pytester, action):
        assert action(reuse="true") == action(reuse="true") == (0, "passed")
        assert '"reused"' in (pytester.path / "trt-report.json").read_text()
        shutil.rmtree(action.values["steps.store.outputs.path"])
        assert action(reuse="true") == (0, "passed")
        assert '"reused"' not in (pytester.path / "trt-report.json").read_text()
        assert action(reuse="yes") == (1, None)

    def test_a_cache_folder_that_starts_with_a_tilde(self, action, monkeypatch, tmp_path):
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "~/trt")
        assert action(reuse="true") == (0, "passed")
        assert action.values["steps.store.outputs.path"] == str(tmp_path / "trt/facts")
        assert any((tmp_path / "trt/facts").iterdir())

    def test_inputs_that_cannot_work(self, action):
        assert action(against="") == action(report="r.md") == action(tests="yes") == (1, None)
        assert action(against="main") == (1, None)  # There is no checkout.

    def test_the_repositorys_own_tests(self, pytester, action, in_actions, monkeypatch):
        assert action(tests="true") == (1, "failed")
        assert "No check failed. Another test did" in in_actions.read_text()
        monkeypatch.setenv("BUILD", "theirs")
        pytester.makepyfile(
            "import os\ndef test_it(trt_binding_report): assert os.environ['BUILD'] == 'theirs'"
        )
        assert action(tests="true") == (0, "passed")

    @pytest.fixture
    def commits(self, pytester, gate, git):
        """Return commits by name, of a history in which main and two branches have moved on."""
        made = {}

        def commit(name, start, *, model=None, merging=None):
            git("switch", "--detach", made[start])
            if model:
                stand_in(pytester.path / "m.engine", model)
                gate("--trt", "--trt-update", "--trt-only", replay=True)
            if merging:
                git("merge", "--no-ff", "--no-edit", made[merging])
            else:
                (pytester.path / name).touch()
                git.commit()
            git("branch", name)
            made[name] = git("rev-parse", "HEAD").strip()

        (pytester.path / ".gitignore").write_text("__pycache__")
        git("init", "-b", "start")
        git.commit()
        made["start"] = git("rev-parse", "HEAD").strip()
        commit("harmless", "start")
        commit("breaking", "start", model="static")
        commit("base", "start")
        commit("main", "base", model="static")  # Now with the same break, as if it was approved.
        commit("merged-breaking", "base", merging="breaking")
        commit("merged-harmless", "main", merging="harmless")
        commit("merged-early", "base", merging="harmless")
        commit("updated", "breaking", merging="base")
        return made

    @pytest.fixture
    def check_out(self, pytester, git, tmp_path, monkeypatch):
        def clone(branch, depth=1):
            git(
                "clone", f"--depth={depth}", "-b", branch, pytester.path.as_uri(), tmp_path / branch
            )
            monkeypatch.chdir(tmp_path / branch)
            return tmp_path / branch

        return clone

    @pytest.mark.parametrize(
        ("checkout", "event", "against", "verdict"),
        [
            ("merged-breaking", {"head": "breaking", "base": "main"}, "base", "failed"),
            ("merged-early", {"head": "harmless", "base": "main"}, "base", "passed"),
            ("merged-harmless", {"head": "harmless", "base": "start"}, "main", "passed"),
            ("updated", {"head": "updated", "base": "base"}, "base", "failed"),
            ("merged-breaking", {"queue": "base"}, "base", "failed"),
            ("breaking", {}, None, "passed"),
        ],
    )
    def test_auto_is_the_commit_that_the_change_is_merged_onto(
        self, action, commits, check_out, checkout, event, against, verdict
    ):
        clone = check_out(checkout)
        assert action(**{key: commits[name] for key, name in event.items()})[1] == verdict
        report = json.loads((clone / "trt-report.json").read_text())
        assert report["against"] == commits.get(against)
        rules = [finding["rule"] for finding in report["findings"]]
        assert ("dimension-frozen" in rules) == (verdict == "failed")

    def test_a_checkout_of_another_user_with_no_access_to_its_remote(
        self, git, action, commits, check_out, tmp_path, monkeypatch
    ):
        clone = check_out("merged-early", depth=2)
        git("remote", "remove", "origin")
        (clone / "sub").mkdir()
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        event = {"head": commits["harmless"], "base": commits["main"], "working-directory": "sub"}
        assert action(**event) == (0, "passed")
        assert not (tmp_path / "gitconfig").exists()
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        assert subprocess.run(["git", "status"]).returncode == 128
        assert action(**event) == (0, "passed")
        assert git("config", "--global", "--get-all", "safe.directory") == f"{clone}\n"


def workflows():
    return {
        p.stem: yaml.safe_load(p.read_text()) for p in (EXAMPLE / ".github/workflows").iterdir()
    }


def test_the_release_job_finds_the_previous_tag(git, tmp_path):
    step = next(
        s for s in workflows()["release"]["jobs"]["gate"]["steps"] if s.get("id") == "previous"
    )
    git("init")
    found = []
    for tag in ("v1.9.0", "v1.10.0-rc1", "v1.10.0", "v2.0.0"):
        git.commit()
        git("tag", tag)
        found.append(run_step(step, {}, tmp_path)[1]["tag"])
    assert found == ["none", "v1.9.0", "v1.9.0", "v1.10.0"]


@pytest.mark.builder
def test_the_release_job_uploads_the_engine_that_passed(pytester, gate, tmp_path):
    steps = workflows()["release"]["jobs"]["gate"]["steps"]
    save = next(step["with"]["args"] for step in steps if "pytest-trt" in step.get("uses", ""))
    hold = next(step for step in steps if "SHA256SUMS" in step.get("run", ""))
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    report = gate("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update", save).data
    (pytester.path / "trt-report.json").write_text(json.dumps(report))
    (pytester.path / ".venv/bin").mkdir(parents=True)
    (pytester.path / ".venv/bin/python").symlink_to(sys.executable)
    assert run_step(hold, {}, tmp_path)[0] == 0
    uploaded = next(step["with"]["path"] for step in steps if "upload" in step.get("uses", ""))
    assert (pytester.path / uploaded / "m.manifest.json").exists()
    sums = (pytester.path / "release/SHA256SUMS").read_text()
    assert sums == f"{report['saved'][0]['sha256']}  m.engine\n"
    (pytester.path / "release/m.engine").write_text("another")
    assert run_step(hold, {}, tmp_path)[0] == 1


def test_gpu_workflows_use_the_runners_own_tensorrt():
    assert "tensorrt" not in (EXAMPLE / "requirements.txt").read_text()
    for name in ("gpu", "release"):
        (job,) = workflows()[name]["jobs"].values()
        assert job["env"]["PYTEST_TRT_LIBRARY"] == "tensorrt"
        assert any("--system-site-packages" in step.get("run", "") for step in job["steps"])


def test_workflows_have_least_privilege_and_keep_forks_off_the_gpu():
    assert len(workflows()) == 3
    for workflow in workflows().values():
        assert workflow["permissions"] == {"contents": "read"}
        if any("self-hosted" in job["runs-on"] for job in workflow["jobs"].values()):
            assert list(workflow[True]) == ["push"]  # YAML reads `on` as true.


def test_no_engine_goes_into_the_actions_cache(tmp_path):
    jobs = (job for workflow in workflows().values() for job in workflow["jobs"].values())
    assert [s for job in jobs for s in job["steps"] if "actions/cache" in s.get("uses", "")] == []
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    restore, save = (step for step in steps if "actions/cache" in step.get("uses", ""))
    assert restore["if"] == "inputs.reuse == 'true'"
    assert save["if"] == "always() && inputs.reuse == 'true'"
    assert restore["with"]["path"] == save["with"]["path"] == "${{ steps.store.outputs.path }}"
    store = next(step for step in steps if step.get("id") == "store")
    assert run_step(store, {"inputs.working-directory": "."}, tmp_path)[1]["path"].endswith(
        "/facts"
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint(pytester, git):
    """With the action in the repository, actionlint checks it and the inputs that it is given."""
    shutil.copytree(EXAMPLE / ".github", ".github")
    shutil.copy(ROOT / "action.yml", ".")
    for path in pytester.path.glob(".github/workflows/*"):
        path.write_text(path.read_text().replace("YOUR-ORG/pytest-trt@main", "./"))
    git("init")
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_shellcheck():
    """actionlint does not read the scripts of an action."""
    for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]:
        command = ["shellcheck", "--shell=bash", "-"]
        done = subprocess.run(command, input=step.get("run", ""), capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")
