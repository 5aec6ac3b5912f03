"""The commands that work on files and rules."""

import subprocess
import sys

import pytest
from support import replay
from support.replay import stand_in

from pytest_trt.files import snapshots
from pytest_trt.rules.table import RULES
from pytest_trt.worker import client


@pytest.fixture(autouse=True)
def _engines(pytester, monkeypatch):
    monkeypatch.setattr(client, "Worker", replay.ReplayWorker)
    for name in ("relu", "static", "two-profiles", "damaged-0"):
        stand_in(pytester.path / f"{name}.engine", name)


def test_inspect(command):
    verdict = command("inspect", "two-profiles.engine", text=True)
    assert "a plan built by TensorRT-RTX 1.4.0.76" in verdict.output
    assert "profile 1: [5, 3]..[16, 3], opt [8, 3]" in verdict.output
    assert command("inspect", "damaged-0.engine").status == 1
    assert command("inspect", "damaged-0.engine", "--header-only").status == 0


def test_snapshot_prints_what_an_update_writes(pytester, command, gate):
    gate("--trt-engine=relu.engine", "--trt-update", replay=True)
    written = (pytester.path / "trt-snapshots/relu.json").read_text()
    assert command("snapshot", "relu.engine", text=True).output == written


def test_snapshot_overwrites_only_a_snapshot(pytester, command):
    before = (pytester.path / "static.engine").read_bytes()
    assert command("snapshot", "relu.engine", "-o", "static.engine").status == 2
    assert (pytester.path / "static.engine").read_bytes() == before
    for name in ("relu", "static"):
        assert command("snapshot", f"{name}.engine", "-o", "new/m.json").status == 0
    assert snapshots.read(pytester.path / "new/m.json", "").tensors[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("new", "status", "bump"),
    [
        ("relu", 0, "none"),
        ("two-profiles", 0, "minor"),
        ("static", 1, "major"),
        ("damaged-0", 2, None),
    ],
)
def test_diff(command, new, status, bump):
    command("snapshot", "relu.engine", "-o", "old.json")
    verdict = command("diff", "old.json", f"{new}.engine")
    assert (verdict.status, verdict.data.get("bump")) == (status, bump)


def test_diff_follows_the_configuration(pytester, command):
    file = pytester.path / "pytest-trt.toml"
    file.write_text('rules.dimension-frozen = "warning"')
    assert command("diff", "relu.engine", "static.engine").status == 0
    file.write_text('rules.dimension-frozn = "warning"')
    assert command("diff", "relu.engine", "static.engine").status == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", "m.engine"],
        ["snapshot", "m.engine"],
        ["diff", "relu.engine", "m.engine"],
        ["triton", "generate", "m.engine"],
    ],
)
def test_every_command_applies_the_projects_levels(pytester, command, arguments):
    (pytester.path / "m.engine").write_bytes((pytester.path / "relu.engine").read_bytes()[:-9])
    assert command(*arguments).errors == ["file-truncated"]
    (pytester.path / "pytest-trt.toml").write_text('rules.file-truncated = "warning"')
    verdict = command(*arguments)
    assert (verdict.status, verdict.rules("warning")) == (2, ["file-truncated"])
    assert len(verdict.gaps) == 1


def test_diff_reads_a_pipe(command):
    command("snapshot", "relu.engine", "-o", "m.json")
    script = '"$0" -m pytest_trt diff <(cat m.json) m.json'
    output = subprocess.check_output(["bash", "-c", script, sys.executable], text=True)
    assert output == "No change. Version bump: none.\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect absent",
        "inspect .",
        "diff absent.json relu.engine",
        "explain nonsense",
        "snapshot relu.engine --build=--refit",
    ],
)
def test_what_cannot_be_checked(command, arguments):
    verdict = command(*arguments.split())
    assert (verdict.status, verdict.errors) == (2, ["usage-error"])


def test_rules_and_explain(command):
    assert [rule["id"] for rule in command("rules").data["rules"]] == list(RULES)
    assert RULES["output-added"].why in command("explain", "Output-Added", text=True).output
