"""The folders and globs that are selected. Each should hold all its models, so one can be lost."""

from __future__ import annotations

import glob
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_trt.selection.patterns import expand
from pytest_trt.selection.sources import SUFFIXES, selector_of
from pytest_trt.settings.options import Options, Selector, absolute
from pytest_trt.settings.project import whole_name


@dataclass(frozen=True)
class Folder:
    start: Path  # The part before any wildcard.
    rest: tuple[str, ...]  # The other parts, of a glob.
    selector: Selector

    def reaches(self, path: Path) -> bool:
        """Return whether `path` is selected, or is a folder on the way to what is."""
        if not path.is_relative_to(self.start):
            return False
        parts = zip(path.relative_to(self.start).parts, self.rest, strict=False)
        fixed = itertools.takewhile(lambda pair: pair[1] != "**", parts)
        return all(fnmatchcase(name, pattern) for name, pattern in fixed)

    def could_hold(self, model: str) -> bool:
        """Return whether a file or a Triton folder with this model's name would be selected."""
        if not self.rest or selector_of(Path(self.rest[-1])) is None:
            return True
        suffixes = ("", Path(self.rest[-1]).suffix, *SUFFIXES[self.selector])
        stems = (model, whole_name(model))
        names = [stem + suffix for stem in stems for suffix in suffixes]
        return any(fnmatchcase(n, part) for n in names for part in self.rest if part != "**")


def selected_folders(options: Options) -> Iterator[Folder]:
    for selector, value in options.patterns:
        path = absolute(options.start, value)
        if path.is_dir():
            yield Folder(path, (), selector)
        # What matches nothing as a whole is NAME=PATH, whose files are all one model.
        elif not path.exists() and glob.has_magic(value) and expand(options.start, value, selector):
            parts = Path(value).parts
            first = next(index for index, part in enumerate(parts) if glob.has_magic(part))
            yield Folder(absolute(options.start, Path(*parts[:first])), parts[first:], selector)
