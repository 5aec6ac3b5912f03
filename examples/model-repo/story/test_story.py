"""The life of a model repository, played in a temporary git repository. Needs no GPU."""

import datetime
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

# These runs fail on purpose, which must not annotate the workflow that this test runs in.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}


def test_story(tmp_path):
    repo = tmp_path / "repo"
    left_out = shutil.ignore_patterns("story", "trt-snapshots", "build", ".venv", ".git")
    shutil.copytree(Path(__file__).parent.parent, repo, ignore=left_out)
    configuration = repo / "pytest-trt.toml"

    def run(*command, check=True):
        return subprocess.run(command, cwd=repo, env=ENVIRONMENT, check=check, capture_output=True)

    def git(*arguments):
        return run("git", "-c", "user.name=ci", "-c", "user.email=ci@example.com", *arguments)

    def commit(message):
        git("add", "--all")
        git("commit", "--message", message)

    def gate(*options):
        """Return whether the gate passes, and its findings as {rule: level}."""
        always = ("--trt", "--trt-only", "--trt-gpu=optional", "--trt-report=trt-report.json")
        done = run(sys.executable, "-m", "pytest", *always, *options, check=False)
        findings = json.loads((repo / "trt-report.json").read_text())["findings"]
        return done.returncode == 0, {finding["rule"]: finding["level"] for finding in findings}

    # The first snapshot, released as 1.0.0.
    git("init", "--initial-branch=main")
    run(sys.executable, "export.py")
    assert gate() == (False, {"snapshot-missing": "error"})
    assert gate("--trt-update") == (True, {})
    commit("Add the detector")
    git("tag", "v1.0.0")

    # A larger batch is harmless. It only needs the snapshot updated.
    git("switch", "--create", "larger-batch")
    configuration.write_text(configuration.read_text().replace("images:8x", "images:16x"))
    drift = {"profile-widened": "info", "snapshot-outdated": "error"}
    assert gate("--trt-against=main") == (False, drift)
    gate("--trt-update")
    assert gate("--trt-against=main") == (True, {"profile-widened": "info"})
    commit("Take batches of 16")
    git("switch", "main")
    git("merge", "larger-batch")

    # A new output breaks callers, and updating the snapshot does not get it past the gate.
    git("switch", "--create", "masks")
    run(sys.executable, "export.py", "--masks")
    assert gate() == (False, {"output-added": "error"})
    assert gate("--trt-update") == (True, {})
    assert gate("--trt-against=main") == (False, {"output-added": "error"})

    # A waiver does, and reviewers are told.
    with configuration.open("a") as file:
        file.write(
            '\n[[waivers]]\nmodel = "detector"\nrule = "output-added"\ntensor = "masks"\n'
            'change = "none -> FLOAT [-1, 3, 64, 64]"\n'
            'reason = "the tracker allocates it since 2.4"\n'
            f"expires = {datetime.date.today() + datetime.timedelta(days=30)}\n"
        )
    assert gate("--trt-against=main") == (True, {"output-added": "info", "waiver-added": "warning"})
    commit("Add masks")
    git("switch", "main")
    git("merge", "masks")

    # The release is judged against the last one, and the break calls for a major version.
    assert gate("--trt-against=v1.0.0")[0]
    released = tmp_path / "released.json"
    released.write_bytes(git("show", "v1.0.0:trt-snapshots/detector.json").stdout)
    diff = ("diff", released, "trt-snapshots/detector.json", "--format=json")
    assert json.loads(run(sys.executable, "-m", "pytest_trt", *diff).stdout)["bump"] == "major"
    git("tag", "v2.0.0")

    # The waiver has done its work, and only warns until somebody deletes it.
    assert gate("--trt-against=v2.0.0") == (True, {"waiver-unused": "warning"})
