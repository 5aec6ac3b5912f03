"""Find the waivers for a finding's model, rule and tensor, without looking at all the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pytest_trt.facts.findings import Finding
from pytest_trt.settings.project import Waiver

_ByChange = dict[str | None, list[Waiver]]


def fits(name: str, pattern: str) -> bool:
    """Return whether a name fits a pattern in which `*` is any text. Nothing else is special."""
    if "*" not in pattern:
        return name == pattern
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(name) - len(last)
    if at > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        if (at := name.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def overlap(one: str, other: str) -> bool:
    """Return whether some name fits both patterns."""
    if "*" not in one or "*" not in other:
        return fits(one, other) or fits(other, one)
    (start, *_, end), (other_start, *_, other_end) = one.split("*"), other.split("*")
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )


class _OfRule:
    """The waivers of one model and rule."""

    def __init__(self) -> None:
        self.by_tensor: dict[str | None, _ByChange] = {}
        # The patterns by their text before the first `*`, and after the last.
        self.patterns: dict[str, dict[str, list[str]]] = {}

    def add(self, waiver: Waiver) -> None:
        if (tensor := waiver.tensor) and "*" in tensor and tensor not in self.by_tensor:
            start, *_, end = tensor.split("*")
            self.patterns.setdefault(start, {}).setdefault(end, []).append(tensor)
        self.by_tensor.setdefault(tensor, {}).setdefault(waiver.change, []).append(waiver)

    def for_tensor(self, name: str | None) -> list[_ByChange]:
        keys = dict.fromkeys((None, name, *(self._fitting(name) if name and self.patterns else ())))
        return [self.by_tensor[key] for key in keys if key in self.by_tensor]

    def _fitting(self, name: str) -> Iterator[str]:
        cuts = range(len(name) + 1)
        for by_end in filter(None, (self.patterns.get(name[:cut]) for cut in cuts)):
            yield from (p for cut in cuts for p in by_end.get(name[cut:], ()) if fits(name, p))


class WaiverIndex:
    """Each waiver comes with what findings call its model."""

    def __init__(self, waivers: Iterable[tuple[str | None, Waiver]]) -> None:
        self._of: dict[tuple[str | None, str], _OfRule] = {}
        for model, waiver in waivers:
            self._of.setdefault((model, waiver.rule), _OfRule()).add(waiver)

    def candidates(self, finding: Finding) -> Iterator[Waiver]:
        """Yield the waivers for a finding's tensor that name its change, or no change."""
        for by_change in self._for_tensor(finding):
            for change in dict.fromkeys((finding.change, None)):
                yield from by_change.get(change, ())

    def similar(self, finding: Finding) -> Iterator[Waiver]:
        """Yield the waivers for a finding's tensor, whatever their change."""
        for by_change in self._for_tensor(finding):
            yield from (waiver for waivers in by_change.values() for waiver in waivers)

    def for_some_of(self, finding: Finding) -> Iterator[Waiver]:
        """If a finding's tensor is a pattern, yield the waivers for any tensor that fits it."""
        of_rule, pattern = self._of.get((finding.model, finding.rule)), finding.tensor or ""
        for tensor, by_change in of_rule.by_tensor.items() if of_rule and "*" in pattern else ():
            if tensor is not None and overlap(tensor, pattern):
                yield from (waiver for waivers in by_change.values() for waiver in waivers)

    def _for_tensor(self, finding: Finding) -> list[_ByChange]:
        of_rule = self._of.get((finding.model, finding.rule))
        return of_rule.for_tensor(finding.tensor) if of_rule else []
