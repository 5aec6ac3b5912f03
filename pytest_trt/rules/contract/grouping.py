"""One change to many tensors is one finding, such as a shorter cache in each layer of a decoder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import count, names, quote


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings, with those that differ only in their tensor as one.

    That one's `tensor` is a pattern with `*`, which a waiver can name.
    """
    groups: dict[object, list[Finding]] = {}
    for index, each in enumerate(findings):
        key = each.rule, each.level, each.model, each.change, each.waived, each.file
        groups.setdefault(key if each.tensor and each.change else index, []).append(each)
    return [finding for group in groups.values() for finding in _merged(group)]


def _merged(group: list[Finding]) -> list[Finding]:
    first, tensors = group[0], list(dict.fromkeys(each.tensor or "" for each in group))
    if len(tensors) == 1:
        return group
    # A line that only a later one has, such as the consumer that it breaks, is not lost.
    extra = max((each.message.split("\n") for each in group), key=len)
    lines = first.message.split("\n")
    same = f"The same change is in {count(len(tensors), 'tensor')}: {names(tensors)}."
    remedy = first.remedy
    if any(each.remedy != remedy for each in group):
        remedy = f"For each of them, as for {quote(tensors[0])}: {remedy}"
    witness = {name: sizes for each in group for name, sizes in (each.witness or {}).items()}
    merged = replace(
        first,
        tensor=pattern_of(tensors),
        message="\n".join((lines[0], same, *lines[1:], *extra[len(lines) :])),
        remedy=remedy,
        witness=witness or None,
    )
    return [merged]


def pattern_of(tensors: Sequence[str]) -> str:
    """Return a pattern with one `*` that fits all these names. It cuts through no word or number.

    >>> pattern_of(["past.10.key", "past.11.key"])
    'past.*.key'
    """
    start = _shared_start(tensors)
    end = _shared_start([name[len(start) :][::-1] for name in tensors])[::-1]
    return f"{start}*{end}"


def _shared_start(texts: Sequence[str]) -> str:
    shared = os.path.commonprefix(list(texts))  # noqa: RUF071
    for part in (r"\d", r"[^\W\d_]"):
        goes_on = any(re.match(part, text[len(shared) :]) for text in texts)
        if goes_on and re.match(part, shared[-1:]):
            return re.sub(rf"{part}+\Z", "", shared)
    return shared
