"""Files as they were at a git ref."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.files.tree import CommitFiles


def work_tree(folder: Path) -> Path | None:
    """Return the root of the git checkout that holds `folder`."""
    return next((root for root in (folder, *folder.parents) if (root / ".git").exists()), None)


def ignored_below(folder: Path) -> set[Path]:
    """Return the files and whole folders that git leaves out, so that a clone would lack them."""
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True).stdout
    except OSError:  # Git is not installed.
        return set()
    return {folder / name for name in os.fsdecode(listed).split("\0")} - {folder}


def tracked_below(folder: Path, pattern: str) -> list[Path]:
    """Return the files that git has, staged or committed, and that match a pattern."""
    try:
        command = ["git", "ls-files", "-z", "--", pattern]
        listed = subprocess.run(command, cwd=folder, capture_output=True).stdout
    except OSError:  # Git is not installed.
        return []
    return [folder / name for name in os.fsdecode(listed).split("\0") if name]


class Ref:
    """One commit of the checkout around `folder`. Paths are those of the working tree."""

    def __init__(self, name: str, folder: Path, given_as: str = "--trt-against=") -> None:
        self.name, self._given = name, given_as + name
        root = work_tree(folder)
        if root is None:
            raise UsageError(
                f"{self._given}: {folder} is not in a git checkout. In a container, "
                "install git before actions/checkout, which otherwise downloads an archive."
            )
        self.root = root
        self._git("rev-parse", "--git-dir")  # Fails in git's own words on dubious ownership.
        try:
            commit = self._git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except UsageError:
            raise UsageError(self._how_to_fetch()) from None
        self.commit = commit.decode().strip()

    @cached_property
    def files(self) -> CommitFiles:
        """Every file of the commit, and whether it is a link or a submodule rather than content."""
        return CommitFiles(self.root, os.fsdecode(self._git("ls-tree", "-r", "-z", self.commit)))

    def id_at_ref(self, path: Path) -> str:
        """Return git's hash of the content that `path` had."""
        return self.files.id_of(path)

    def ids_now(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Return the hash that a commit would give each file, after Git LFS and other filters."""
        ids = self._git("hash-object", "--", *map(str, paths)).decode().split() if paths else []
        return dict(zip(paths, ids, strict=True))

    def read(self, path: Path) -> bytes | None:
        """Return the content that `path` had, or None if it did not exist."""
        if not path.is_relative_to(self.root):
            raise UsageError(f"{self._given}: {path} is outside the git checkout.")
        if link := next((part for part in (path, *path.parents) if self.files.get(part)), None):
            # Taking it for "did not exist" would pass every model as new.
            raise UsageError(
                f"{self._given}: {self.label(link)} is a symbolic link or a submodule. "
                "Commit the snapshots and the configuration as ordinary files."
            )
        if path not in self.files:
            return None
        return self._git("cat-file", "blob", f"{self.commit}:{path.relative_to(self.root)}")

    def label(self, path: Path) -> str:
        return f"{self.name}:{path.relative_to(self.root)}"

    def _git(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True)
        except OSError as error:
            raise UsageError(f"{self._given} needs git: {error}") from None
        if done.returncode:
            raise UsageError(f"{self._given}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    def _how_to_fetch(self) -> str:
        shallow = self._git("rev-parse", "--is-shallow-repository").strip() == b"true"
        remotes = os.fsdecode(self._git("remote")).split() or ["origin"]
        name = self.name.removeprefix("refs/remotes/")
        remote, _, branch = name.partition("/")
        depth = ["--depth=1"] if shallow else []
        if re.search(r"[~^]", name):
            fetch = ["--unshallow"] if shallow else [remotes[0]]
        elif remote in remotes and branch:
            fetch = [*depth, remote, f"+refs/heads/{branch}:refs/remotes/{name}"]
        elif re.fullmatch(r"[0-9a-f]{40,64}", name):
            fetch = [*depth, remotes[0], name]
        else:  # With no prefix, git finds the tag or the branch and stores it as the same kind.
            fetch = [*depth, remotes[0], f"{name}:{name}"]
        return (
            f"{self._given}: this {'shallow clone' if shallow else 'checkout'} has no "
            f"such ref. If the name is right, fetch it:\n  {shlex.join(['git', 'fetch', *fetch])}"
        )
