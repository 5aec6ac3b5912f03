"""The snapshots and settings that `--trt-against` finds at the ref."""

import json
import shlex
import shutil
import subprocess

import pytest
from support.branch import AGAINST, ENGINE
from support.history import TOML
from support.replay import stand_in

from pytest_trt.settings.project import MAX_MIB


def test_levels_come_from_the_ref(replayed, configure_branch, git):
    configure_branch('rules.dimension-frozen = "info"')
    assert replayed(ENGINE).errors == ["snapshot-outdated"]
    verdict = replayed(*AGAINST)
    assert (verdict.errors, verdict.rules("warning")) == (
        ["dimension-frozen", "gate-weakened"],
        ["rule-level-ignored"],
    )
    git.commit()
    configure_branch("")
    assert replayed(ENGINE, "--trt-against=HEAD").errors == ["snapshot-outdated"]


@pytest.mark.parametrize("move", [shutil.move, shutil.copy], ids=["moved", "copied"])
def test_a_project_that_moves_to_a_subfolder_stays_bound(branch, replayed, git, monkeypatch, move):
    (branch / "sub").mkdir()
    for name in ("m.engine", "pytest-trt.toml"):
        move(name, "sub")
    if move is shutil.move:
        move("trt-snapshots", "sub")
    monkeypatch.chdir("sub")
    assert replayed(*AGAINST, "--trt-update").errors == ["dimension-frozen"]

    git.commit()
    stand_in(branch / "sub/m.engine", "relu")
    assert replayed(ENGINE, "--trt-against=HEAD", "--trt-update").errors == [
        "dimension-made-dynamic"
    ]


def test_a_project_that_moves_between_subfolders_stays_bound(branch, replayed, git, monkeypatch):
    (branch / "a").mkdir()
    git("mv", "m.engine", "pytest-trt.toml", "trt-snapshots", "a")
    git.commit()
    git("mv", "a", "b")
    monkeypatch.chdir("b")
    assert replayed(ENGINE, "--trt-against=HEAD", "--trt-update").errors == ["dimension-frozen"]


def test_a_new_snapshot_folder_does_not_make_the_model_new(branch, replayed):
    assert replayed(*AGAINST, "--trt-snapshot-dir=fresh", "--trt-update").errors == [
        "dimension-frozen"
    ]


def test_snapshots_behind_a_link_are_not_taken_for_absent(branch, replayed, git):
    git("mv", "trt-snapshots", "real")
    (branch / "trt-snapshots").symlink_to("real")
    git.commit()
    assert "symbolic link" in replayed(ENGINE, "--trt-against=HEAD").output


@pytest.mark.parametrize("ref", ["origin/main", "main", "v1", "HEAD~1"])
def test_a_shallow_clone_is_told_what_to_fetch(branch, replayed, git, tmp_path, monkeypatch, ref):
    git("tag", "v1")
    replayed(ENGINE, "--trt-update")
    git.commit()
    git("clone", "--depth=1", "--no-tags", branch.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    verdict = replayed(ENGINE, f"--trt-against={ref}")
    assert verdict.status == 4
    fetch = next(line for line in verdict.output.splitlines() if "git fetch" in line)
    subprocess.run(shlex.split(fetch), check=True)
    assert replayed(ENGINE, f"--trt-against={ref}").errors == ["dimension-frozen"]


@pytest.mark.parametrize("how", ["moved", "copied", "left"])
@pytest.mark.parametrize("new", ["ci/contracts", "trt-snapshots"])
def test_another_snapshot_folder_is_bound_by_the_old(history, how, new):
    history.engine(), history.engine("n.engine")
    history.release("--trt-engine=.", "--trt-snapshot-dir=ci/old")
    if how != "left":
        (shutil.move if how == "moved" else shutil.copytree)("ci/old", new)
    history.engine(width=7)
    (history.path / "n.engine").unlink()
    verdict = history.judge("--trt-engine=.", f"--trt-snapshot-dir={new}")
    assert verdict.errors == ["dimension-changed", "model-removed"]


def test_another_json_file_with_the_models_name_is_no_snapshot(history):
    history.write("labels/m.json", json.dumps({"tensors": []}))
    history.git.commit()
    history.engine()
    (history.path / "labels/m.json").unlink()
    assert history.judge().rules() == ["model-added"]


def test_a_huge_configuration_is_refused_unread(history):
    with (history.path / TOML).open("wb") as stream:
        stream.truncate(MAX_MIB << 40)
    assert f"it is over {MAX_MIB} MiB, the limit" in history.run().output
