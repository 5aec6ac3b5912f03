"""`pytest-trt diff` on whole releases."""

import shutil
from pathlib import Path

import pytest
from support import zoo
from support.contracts import same, saved

FOLDER = Path("trt-snapshots")
BUMPS = {"gone": "major", "kept": "none", "narrow": "major", "new": "minor", "wide": "minor"}


@pytest.fixture(autouse=True)
def _two_releases(pytester, git):
    git("init")
    for name in ("gone", "kept", "narrow", "wide"):
        saved(same("1..8 3"), FOLDER / f"{name}.json")
    Path("package.json").write_text("{}")
    git.commit(), git("tag", "v1")
    shutil.copytree(FOLDER, pytester.path.with_name(f"{pytester.path.name}-old"))
    (FOLDER / "gone.json").unlink()
    for name, sizes in {"narrow": "1..4 3", "wide": "1..8..16 3", "new": "1 3"}.items():
        saved(same(sizes), FOLDER / f"{name}.json")
    git.commit(), git("tag", "v2")


@pytest.mark.parametrize(
    "sides",
    ["git:v1 git:v2", "git:v1 trt-snapshots", "git:v1 .", "OLD git:HEAD", "OLD trt-snapshots/",
     "git:v1:trt-snapshots ."],
)  # fmt: skip
def test_each_models_bump_and_the_whole(pytester, command, sides):
    verdict = command("diff", *sides.replace("OLD", f"{pytester.path}-old").split())
    assert (verdict.status, verdict.data["bump"], verdict.data["bumps"]) == (1, "major", BUMPS)
    assert verdict.errors == ["model-removed", "profile-narrowed"]


def test_no_change(command):
    verdict = command("diff", "git:v2", ".", text=True)
    assert (verdict.status, verdict.output.split("\n")[-2]) == (0, "No change. Version bump: none.")


def test_one_model_against_its_snapshot_at_a_ref(pytester, command):
    assert command("diff", "git:v1", FOLDER / "wide.json").data["bump"] == "minor"
    assert command("diff", FOLDER / "wide.json", "git:v1").data["bump"] == "major"
    assert command("diff", f"git:v1:{FOLDER}/narrow.json", "git:v2").data["bump"] == "major"
    zoo.relu().save(pytester.path / "export/kept.onnx")
    verdict = command("diff", "git:v1", "export/kept.onnx", f"--build={zoo.BATCH} --fp16")
    assert verdict.errors == ["profile-narrowed"]


def test_each_project_of_a_monorepo_has_its_own_levels(command, git):
    saved(same("1..8 3"), "vision" / FOLDER / "kept.json")
    Path("vision/pytest-trt.toml").write_text('rules.profile-narrowed = "warning"')
    git.commit()
    saved(same("1..4 3"), "vision" / FOLDER / "kept.json")
    verdict = command("diff", "git:HEAD", ".")
    assert (verdict.status, verdict.data["bumps"]["vision/kept"]) == (0, "minor")
    assert command("diff", "git:HEAD", "vision/trt-snapshots").data["bumps"] == {"kept": "minor"}


def test_release_notes(command):
    saved(same("1 3"), FOLDER / "```@team <b>.json")
    notes = command("diff", "git:v1", ".", "--format=markdown", text=True).output
    headings = [line for line in notes.split("\n") if line.startswith("#")]
    assert headings == [
        *("## Model contracts: a major version", "### Breaking changes"),
        *("### Compatible changes", "### Unchanged", "### Not verified"),
    ]
    assert "narrow: profile-narrowed\n  x, profile 0, axis 0: was 1..8, is 1..4" in notes
    assert "````text\n'```@team <b>': model-added" in notes


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        ("git:v9 .", "git:v9: this checkout has no such ref"),
        ("git:v1 empty", "has no snapshots"),
        ("git:v1:empty .", "has no snapshots"),
        ("trt-snapshots trt-snapshots/kept.json", "two files or two folders"),
        ("git:v1 trt-snapshots/new.json", "There is no v1:trt-snapshots/new.json"),
        ("v1 v2", "Write a ref as git:v1"),
        ("git:v1:m.onnx .", "only snapshots are read from git"),
    ],
)
def test_what_cannot_be_compared(pytester, command, sides, words):
    pytester.mkdir("empty")
    verdict = command("diff", *sides.split(), "--format=markdown", text=True)
    assert verdict.status == 2
    assert words in verdict.output


def test_a_damaged_snapshot_gives_no_bump(command):
    (FOLDER / "kept.json").write_text("{")
    verdict = command("diff", "git:v2", ".")
    assert (verdict.status, verdict.errors, "bump" in verdict.data) == (
        2,
        ["snapshot-invalid"],
        False,
    )
