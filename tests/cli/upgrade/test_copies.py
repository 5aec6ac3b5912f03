import shutil

import pytest

from pytest_trt.cli.upgrade import copies
from pytest_trt.facts.base import UsageError


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "checkout").mkdir()
    for name in ("read", "written", "weights"):
        (folder / name).write_text(name)
    return folder


def test_the_next_copy_takes_over_only_what_is_unchanged_and_not_kept(checkout, tmp_path):
    maker, first, second = copies.Copies(tmp_path), tmp_path / "1/copy", tmp_path / "2/copy"
    maker.make(checkout, first)
    inode = (first / "read").stat().st_ino
    (first / "written").write_text("by the command")
    maker.keep([first / "weights"])
    maker.make(checkout, second)
    assert (second / "read").lstat().st_ino == inode
    assert (first / "read").read_text() == "read"
    assert (second / "written").read_text() == "written"
    assert not (first / "weights").is_symlink()


def test_a_checkout_that_does_not_fit_is_refused(checkout, tmp_path, monkeypatch):
    (checkout / "weights").write_bytes(bytes(1000))
    usage = shutil.disk_usage(tmp_path)._replace(free=2000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    monkeypatch.setattr(copies, "_clone", lambda path, twin: False)
    with pytest.raises(UsageError, match=r"largest part is weights.\nSet TMPDIR"):
        copies.Copies(tmp_path).make(checkout, tmp_path / "1/copy")
