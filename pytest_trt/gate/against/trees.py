"""One side of a comparison of configs: the files on disk, or those of a git ref."""

from __future__ import annotations

import bisect
import glob
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from pytest_trt.consumers.triton.names import FILE
from pytest_trt.files.git import Ref
from pytest_trt.files.reading import file_digest
from pytest_trt.settings.monorepo import walk

_T = TypeVar("_T")
_MAX_LINKS = 40  # As in Linux.


class Tree:
    """The files on disk. `label` names one in a message."""

    def __init__(self, label: Callable[[Path], str]) -> None:
        self.label = label

    def resolve(self, path: Path) -> Path:
        """Return the path behind any links."""
        return Path(os.path.realpath(path))

    def has(self, path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113  (it never raises)

    def folders(self, folder: Path) -> list[str]:
        """Return the names of the folders in a folder."""
        return [name.rstrip(os.sep) for name in glob.glob("*/", root_dir=folder)]

    def triton_configs(self, root: Path) -> list[Path]:
        return [folder / FILE for folder, files in walk(root) if FILE in files]

    def parse(self, path: Path, read: Callable[[Path, str], _T]) -> _T:
        """Return what `read` makes of a file, given a path to it and its label."""
        return read(path, self.label(path))

    def digest(self, path: Path) -> str:
        return self.parse(path, lambda file, _: file_digest(file)[:12])


class RefTree(Tree):
    """The files of a commit, by the paths that they would have on disk."""

    def __init__(self, ref: Ref) -> None:
        super().__init__(lambda path: f"{ref.name}:{os.path.relpath(path, ref.root)}")
        self.ref = ref

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(map(str, self.ref.files))

    @cached_property
    def _configs(self) -> list[Path]:
        return [Path(name) for name in self._sorted if name.endswith(os.sep + FILE)]

    def resolve(self, path: Path) -> Path:
        root, real_root = self.ref.root, os.path.realpath(self.ref.root)
        inside = path.is_relative_to(root)
        rest = [*Path(os.path.relpath(path, root if inside else real_root)).parts]
        found, links = root, 0
        while rest and links < _MAX_LINKS:
            found = Path(os.path.normpath(found / rest.pop(0)))
            if self.ref.files.get(found) and (target := self._link(found)):
                found, rest, links = found.parent, [*Path(target).parts, *rest], links + 1
        return found

    def _link(self, path: Path) -> str:
        """Return a link's target. A submodule has none."""
        command = ["git", "cat-file", "blob", self.ref.id_at_ref(path)]
        return os.fsdecode(subprocess.run(command, cwd=self.ref.root, capture_output=True).stdout)

    def has(self, path: Path) -> bool:
        return self.ref.files.get(self.resolve(path)) is False

    def _below(self, folder: Path) -> list[str]:
        prefix = f"{self.resolve(folder)}{os.sep}"
        start = bisect.bisect_left(self._sorted, prefix)
        end = bisect.bisect_left(self._sorted, prefix[:-1] + chr(ord(os.sep) + 1))
        return [name.removeprefix(prefix) for name in self._sorted[start:end]]

    def folders(self, folder: Path) -> list[str]:
        real = self.resolve(folder)
        parts = (name.partition(os.sep) for name in self._below(folder))
        return sorted({n for n, more, _ in parts if more or self.ref.files[real / n]})

    def triton_configs(self, root: Path) -> list[Path]:
        return (
            self._configs
            if root == self.ref.root
            else [p for p in self._configs if root in p.parents]
        )

    def parse(self, path: Path, read: Callable[[Path, str], _T]) -> _T:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name)
            if self.has(path):
                copy.write_bytes(self.ref.read(self.resolve(path)) or b"")
            return read(copy, self.label(path))


@lru_cache(maxsize=4)
def tree_at(ref: Ref) -> RefTree:
    """Return a ref's tree, whose index all models share."""
    return RefTree(ref)


@lru_cache(maxsize=4)
def head_beside(ref: Ref) -> RefTree:
    return RefTree(Ref("HEAD", ref.root))


def same_file(old: Tree, was: Path, new: Tree, now: Path) -> bool:
    """Return whether two files are equal, as they are after git's filters if one is committed."""
    if not (old.has(was) and new.has(now)):
        return False
    ref = next((tree.ref for tree in (old, new) if isinstance(tree, RefTree)), None)
    if ref is None:
        return old.digest(was) == new.digest(now)

    def git_id(tree: Tree, path: Path) -> str:
        path = tree.resolve(path)
        return tree.ref.id_at_ref(path) if isinstance(tree, RefTree) else ref.ids_now([path])[path]

    return git_id(old, was) == git_id(new, now)
