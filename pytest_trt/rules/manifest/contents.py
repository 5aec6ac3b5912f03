"""Judge whether files and pointers are those that a manifest lists."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.manifest import Hashed, Pointer
from pytest_trt.facts.text import quote
from pytest_trt.files.snapshots import SnapshotError
from pytest_trt.rules.table import RULES


@contextlib.contextmanager
def reading_manifests() -> Iterator[None]:
    """End the check with a finding if the block meets a file that cannot be used."""
    try:
        yield
    except SnapshotError as error:
        finding = RULES["manifest-invalid"].finding(str(error), remedy=error.remedy)
        raise Blocked(replace(finding, file=error.file, line=error.line)) from None
    except OSError as error:
        message = f"{quote(str(error.filename))} cannot be read: {error.strerror}."
        raise Blocked(RULES["file-unreadable"].finding(message)) from None


def differs(passed: Hashed, found: Hashed | Pointer) -> bool:
    """Return whether a file or a pointer contradicts a manifest in anything that both tell."""
    pairs = ((passed.size, found.size), (passed.sha256, found.sha256), (passed.md5, found.md5))
    return any(a != b for a, b in pairs if a is not None and b is not None)


def _contrast(passed: Hashed, found: Hashed | Pointer, manifest: str) -> str:
    by_md5 = found.sha256 is None

    def said(file: Hashed | Pointer) -> str:
        digest = f"MD5 {file.md5}" if by_md5 else f"SHA-256 {file.sha256 or 'none'}"
        size = "" if file.size is None else f"{file.size:,} bytes"
        is_compared = not by_md5 or (passed.md5 and found.md5)
        return ", ".join(filter(None, (digest if is_compared else "", size)))

    return f"It has {said(found)}.\n{manifest} has {said(passed)}."


def judge_engine(
    label: str, found: Hashed | Pointer, passed: Hashed, manifest: str
) -> list[Finding]:
    """Judge the file or the pointer called `label`, of an engine or of a wrapper's companion."""
    if not differs(passed, found):
        return []
    subject = f"{quote(label)} is not the file that passed"
    remedy = None
    if isinstance(found, Pointer):
        subject = f"The {found.kind} pointer in {quote(label)} is not to the file that passed"
        remedy = (
            "Commit the pointer and the manifest of one engine. For a new engine, --trt-save on "
            "a GPU writes its manifest."
        )
    message = f"{subject}.\n{_contrast(passed, found, manifest)}"
    return [RULES["manifest-mismatch"].finding(message, remedy=remedy)]


def judge_onnx(label: str, found: Hashed | Pointer, passed: Hashed, manifest: str) -> list[Finding]:
    if not differs(passed, found):
        return []
    subject = f"{quote(label)} is not the one that the engine passed with."
    message = f"{subject}\n{_contrast(passed, found, manifest)}"
    change = f"{passed.sha256[:12]} -> {(found.sha256 or found.md5 or 'none')[:12]}"
    return [RULES["engine-stale"].finding(message, change=change)]


def judge_plugin(passed: Hashed, found: Sequence[Hashed | Pointer], manifest: str) -> list[Finding]:
    """`found` are the libraries that the program may load, each with its path as `file`."""
    named = [each for each in found if each.file.rpartition("/")[2] == passed.file]
    if other := next((each for each in named if differs(passed, each)), None):
        subject = f"{quote(other.file)} is not the library that the engine passed with."
        return [RULES["plugin-changed"].finding(f"{subject}\n{_contrast(passed, other, manifest)}")]
    if any(not differs(passed, each) for each in found):
        return []
    message = f"The engine passed with the plugin {quote(passed.file)}, which is not found."
    return [RULES["plugin-unverified"].finding(message)]
