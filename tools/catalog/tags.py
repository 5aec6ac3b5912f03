"""Read each release's files from a clone of NVIDIA/TensorRT, and write a table of their names."""

import itertools
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_trt import catalog
from pytest_trt.catalog import RELEASES, Version, spelled


@dataclass(frozen=True)
class Tag:
    clone: Path
    name: str

    def git(self, *arguments: str) -> str:
        command = ["git", "-C", str(self.clone), *arguments]
        return subprocess.check_output(command, encoding="utf-8", errors="replace")

    def files(self, folder: str) -> list[str]:
        return self.git("ls-tree", "-r", "--name-only", self.name, folder).splitlines()

    def code(self, *paths: str) -> str:
        """Return C++ files, one after another, without the lines that are comments."""
        text = self.git("show", *(f"{self.name}:{path}" for path in paths))
        return re.sub(r"(?m)^\s*//.*", "", text)


def last_tag(clone: Path, release: Version) -> Tag:
    """Return the tag of a release's last patch."""
    pattern = rf"(?m)^v?{release[0]}\.{release[1]}(?:\.\d+)?$"
    names = re.findall(pattern, Tag(clone, "").git("tag", "--sort=version:refname"))
    if not names:
        sys.exit(f"{clone} has no tag of TensorRT {spelled(release)}. Fetch its tags.")
    return Tag(clone, names[-1])


def write_table(
    name: str, read: Callable[[Tag], Iterable[str]], *arguments: str, **about: object
) -> None:
    """Write `pytest_trt/catalog/NAME.json`, from the clone that the command line names."""
    if len(sys.argv) != 2 + len(arguments):
        sys.exit(
            f"usage: python tools/catalog/{name}.py CLONE_OF_NVIDIA_TENSORRT {' '.join(arguments)}"
        )
    tags = {release: last_tag(Path(sys.argv[1]), release) for release in RELEASES}
    found = {release: set(read(tag)) for release, tag in tags.items()}

    def spans(word: str) -> str:
        runs = itertools.groupby(RELEASES, key=lambda release: word in found[release])
        kept = [list(run) for has_it, run in runs if has_it]
        return " ".join(f"{spelled(run[0])}-{spelled(run[-1])}" for run in kept)

    table = {
        "source": "https://github.com/NVIDIA/TensorRT",
        "revisions": {
            tag.name: tag.git("rev-parse", "--short=12", f"{tag.name}^{{commit}}").strip()
            for tag in tags.values()
        },
        **about,
        "releases": {word: spans(word) for word in sorted(set().union(*found.values()))},
    }
    path = Path(catalog.__file__).with_name(f"{name}.json")
    path.write_text(json.dumps(table, indent=1) + "\n", encoding="utf-8")
