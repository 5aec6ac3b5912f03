"""The versions of a Triton model that clients could ask for, and no longer can."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from pytest_trt.consumers.source import CHANGED
from pytest_trt.consumers.triton.config import Document, VersionPolicy
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import dims, names

_PLACE = ("version_policy",)


def version_of(folder: str) -> int | None:
    """Triton reads the number at the start of a folder's name, so 2-old counts as 2."""
    number = re.match(r"[1-9][0-9]*|0$", folder)
    return int(number[0]) if number else None


def compare_versions(
    was: VersionPolicy, had: Collection[int], now: Document, has: Collection[int]
) -> Iterator[Finding]:
    """`had` and `has` are the version folders. Where plans come at deployment, there are none."""
    policy = now.config.version_policy
    if not had:
        if not _covers(policy, was, has):
            before, after = _text(was), _text(policy)
            message = (
                f"version_policy was {before}, and is {after}.\n"
                "A client that asks for a version that only the first one loads will be refused."
            )
            finding = now.source.finding(CHANGED, _PLACE, message)
            yield replace(finding, change=f"version_policy: {before} -> {after}")
        return
    served, serves = was.select(had), policy.select(has)
    # What the old policy promises, now that newer versions may have come.
    promised = was.select({*had, *has})
    owed = served if was.latest else promised  # Git may not have held each folder.
    if lost := sorted({*owed} & {*promised} - {*serves}):
        gone = [version for version in lost if version not in has]
        cause = f"Version {_listed(gone)} has no folder." if gone else ""
        message = (
            f"version {_listed(lost)} is no longer served. "
            f"{cause or f'version_policy was {_text(was)}, and is {_text(policy)}.'}\n"
            "A client that asks for that version will be refused."
        )
        remedy = "Restore the folder." if gone else None
        finding = now.source.finding(CHANGED, _PLACE, message, remedy)
        yield replace(finding, change=f"versions: {dims(owed)} -> {dims(serves)}")
    elif retired := sorted({*served} - {*serves}):
        message = f"a newer version takes the place of {_listed(retired)}, as `latest` has it."
        finding = now.source.finding(CHANGED, _PLACE, message, "Tell clients that name a version.")
        yield replace(finding, level="info")


def _covers(new: VersionPolicy, old: VersionPolicy, present: Collection[int]) -> bool:
    """Return whether `new` loads all that `old` does, whichever versions are deployed."""
    if new.latest and old.latest:
        return new.latest.num_versions >= old.latest.num_versions
    if new.specific and old.specific:
        return {*new.specific.versions} >= {*old.specific.versions}
    if not (new.latest or new.specific):
        return True
    # Between `latest` and `specific`, only the folders can tell.
    wanted = old.specific.versions if old.specific else old.select(present) if old.latest else ()
    return bool(wanted) and {*wanted} <= {*new.select(present)}


def _text(policy: VersionPolicy) -> str:
    if policy.specific:
        return f"specific {dims(sorted({*policy.specific.versions}))}"
    return f"latest {policy.latest.num_versions}" if policy.latest else "all"


def _listed(versions: Collection[int]) -> str:
    return names(map(str, versions))
