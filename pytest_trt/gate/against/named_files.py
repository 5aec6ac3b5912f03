"""Compare a file that a Triton or nvinfer config names, such as its labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers import label_files
from pytest_trt.consumers.source import CHANGED, Place, Source
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.gate.against.trees import RefTree, Tree, head_beside, same_file
from pytest_trt.rules.contract.labels import compare_labels

Changes = Iterator[Finding | NotVerified]


def not_in_git(old: Tree, new: Tree, path: Path) -> Finding | NotVerified:
    """Return the gap for a file that the old side lacks. Once it is committed, that closes."""
    label = new.label(path)
    if not isinstance(old, RefTree) or isinstance(new, RefTree) or head_beside(old.ref).has(path):
        return NotVerified(f"changes to {label}, since the ref has no such file to compare with")
    message = f"it is not committed, so {old.ref.name} has no such file to compare with."
    return Source(label).finding("served-contract-unverified", (), message)


@dataclass(frozen=True)
class NamedFile:
    """A file on both sides, and where the new config names it. `now` is None if it names none."""

    old: Tree
    was: Path
    new: Tree
    now: Path | None
    source: Source
    place: Place

    @property
    def _is_there(self) -> bool:
        return self.now is not None and self.new.has(self.now)

    @property
    def _is_same(self) -> bool:
        return self.now is not None and same_file(self.old, self.was, self.new, self.now)

    def _finding(self, message: str, change: str, remedy: str = "Restore the file.") -> Finding:
        return replace(self.source.finding(CHANGED, self.place, message, remedy), change=change)

    def _uncommitted(self, key: str) -> Changes:
        """With no content at the ref, only the file's name can be compared."""
        if self.now and self._is_there:
            yield not_in_git(self.old, self.new, self.now)
        was, now = quote(self.was.name), quote(self.now.name) if self.now else "none"
        if was != now:
            message = f"{key} was {was}, and is {now}."
            yield self._finding(message, f"{key}: {was} -> {now}", "Restore the setting.")

    def compare_content(self, key: str, effect: str) -> Changes:
        if not self.old.has(self.was):
            yield from self._uncommitted(key)
        elif not self._is_same:
            was = self.old.digest(self.was)
            now = self.new.digest(self.now) if self.now and self._is_there else "none"
            message = f"{key} has other content than {quote(self.was.name)} had.\n{effect}"
            yield self._finding(message, f"{key}: {was} -> {now}")

    def compare_labels(
        self, key: str, names: Callable[[list[str]], Sequence[str]], contracts: Sequence[Snapshot]
    ) -> Changes:
        """`names` reads the lines as the consumer does. `contracts` are the old and the new."""
        own = [label_files.plain(each.labels.names) if each.labels else [] for each in contracts]
        if not self.old.has(self.was):
            # The consumer's check holds the file to the model's names, if it has any.
            yield from () if any(own) and self._is_there else self._uncommitted(key)
            return
        if self._is_same:
            return
        try:
            was = names(self.old.parse(self.was, _lines))
            now = names(self.new.parse(self.now, _lines)) if self.now and self._is_there else []
        except ValueError:
            yield from self.compare_content(key, "Results may get other names.")
            return
        if own and own[0] and own[0] != own[1] == label_files.plain(now):
            return  # It follows the model's names, whose change has its own finding.
        before, after = (tuple(map(label_files.bare, each)) for each in (was, now))
        remedy = "Restore the file."
        if before == after:  # Taking an invisible character out is a repair.
            before = tuple(
                a if b != label_files.bare(b) else b for a, b in zip(was, now, strict=True)
            )
            after = tuple(now)
            remedy = f"{label_files.SAVE_PLAINLY} A space is part of a name too."
        pair = (Labels("file", each) if each else None for each in (before, after))
        for change in compare_labels(*pair) if before else ():
            message = f"the labels of {quote(self.was.name)} have changed.\n{change.message}"
            yield self._finding(message, f"labels, {change.change}", remedy)


def _lines(path: Path, label: str) -> list[str]:
    return label_files.read_lines(path)
