"""The files of a git commit. A search costs as much as it finds, however many files there are."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path


class CommitFiles(Mapping[Path, bool]):
    """Each file, and whether it is a link or a submodule rather than content.

    `listing` is the output of `git ls-tree -r -z`. A Path is slow to make, so text is searched.
    """

    def __init__(self, root: Path, listing: str) -> None:
        top = str(root).removesuffix("/")
        rows = (row.partition("\t") for row in listing.split("\0")[:-1])
        self._entries = {f"{top}/{name}": entry for entry, _, name in rows}
        self._sorted = sorted(self._entries)

    def __getitem__(self, path: Path) -> bool:
        return not self._entries[str(path)].startswith("100")

    def __iter__(self) -> Iterator[Path]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._entries)

    def id_of(self, path: Path) -> str:
        """Return git's hash of a file's content."""
        return self._entries[str(path)].split()[2]

    def starting(self, text: str) -> list[Path]:
        """Return the files whose absolute paths start with `text`."""
        rest = range(bisect.bisect_left(self._sorted, text), len(self._sorted))
        names = (self._sorted[index] for index in rest)
        return list(map(Path, itertools.takewhile(lambda name: name.startswith(text), names)))

    def below(self, folder: Path) -> list[Path]:
        """Return the files in a folder, and in the folders below it."""
        return self.starting(f"{str(folder).removesuffix('/')}/")

    def inside(self, folder: Path) -> list[Path]:
        """Return the files in a folder, without those of its subfolders."""
        start, found = f"{str(folder).removesuffix('/')}/", []
        at = bisect.bisect_left(self._sorted, start)
        while at < len(self._sorted) and (name := self._sorted[at]).startswith(start):
            child, slash, _ = name.removeprefix(start).partition("/")
            found += [] if slash else [Path(name)]
            # "0" is the character after "/", so this skips all of a subfolder.
            at = bisect.bisect_left(self._sorted, f"{start}{child}0") if slash else at + 1
        return found

    def matching(self, pattern: Path) -> list[Path]:
        """Return the files that a file, a folder or a glob stands for."""
        if literal := [pattern] if pattern in self else self.below(pattern):
            return literal
        fixed = itertools.takewhile(lambda char: char not in "*?[", str(pattern))
        return [p for p in self.starting("".join(fixed)) if _is_within(p.parts, pattern.parts)]

    def with_stem(self, stem: str) -> list[Path]:
        """Return the files that have this name, if their last suffix is left out."""
        return list(map(Path, self._by_stem.get(stem, ())))

    def named(self, name: str) -> list[Path]:
        return [path for path in self.with_stem(_stem(name)) if path.name == name]

    def folders_named(self, name: str) -> list[Path]:
        """Return the folders of this name that have a file of their own."""
        return list(map(Path, self._folders.get(name, ())))

    @cached_property
    def _paths(self) -> list[Path]:
        return list(map(Path, self._sorted))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self._sorted:
            index.setdefault(_stem(path.rpartition("/")[2]), []).append(path)
        return index

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for folder in dict.fromkeys(path.rpartition("/")[0] for path in self._sorted):
            index.setdefault(folder.rpartition("/")[2], []).append(folder)
        return index


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _is_within(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Return whether a glob matches a path, or a folder that holds it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _is_within(parts, pattern[1:]) or _is_within(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _is_within(parts[1:], pattern[1:])
