"""Searches among the files of a commit."""

from pathlib import Path

import pytest

from pytest_trt.files.tree import CommitFiles

ROOT = Path("/repo")
NAMES = ["a.b/m.json", "a/m.json", "a/s/m.npz", "a/s/t/n.npz", "a/s0", "a/s.json", "ab/[m].json"]
TREE = CommitFiles(ROOT, "".join(f"100644 blob 1\t{name}\0" for name in NAMES))


def relative(paths):
    return sorted(str(path.relative_to(ROOT)) for path in paths)


def test_a_folder_is_not_its_neighbour_of_a_longer_name():
    assert relative(TREE.inside(ROOT / "a")) == ["a/m.json", "a/s.json", "a/s0"]
    assert relative(TREE.below(ROOT / "a/s")) == ["a/s/m.npz", "a/s/t/n.npz"]


def test_by_name():
    assert relative(TREE.named("m.json")) == ["a.b/m.json", "a/m.json"]
    assert relative(TREE.with_stem("n")) == ["a/s/t/n.npz"]
    assert relative(TREE.folders_named("t")) == ["a/s/t"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("a/s/*.npz", ["a/s/m.npz"]),
        ("a/**/*.npz", ["a/s/m.npz", "a/s/t/n.npz"]),
        ("a/?/t", ["a/s/t/n.npz"]),
        ("ab/[m].json", ["ab/[m].json"]),
        ("a/m", []),
    ],
)
def test_a_glob(pattern, found):
    assert relative(TREE.matching(ROOT / pattern)) == found
