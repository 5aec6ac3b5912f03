"""Judge a file by its header, and an ONNX model by the files that hold its weights."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from pytest_trt.facts.captured import ExternalData, FileFacts
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.snapshots import SnapshotError
from pytest_trt.rules.table import RULES


def judge_file(name: str, facts: FileFacts, *, as_onnx: bool) -> Finding | None:
    """Return why the file is not worth handing to TensorRT, if it is not."""
    name = quote(name)
    if facts.kind == "empty":
        return RULES["file-empty"].finding(f"{name} is empty.")
    if facts.kind == "lfs-pointer":
        return RULES["file-lfs-pointer"].finding(f"{name} is a Git LFS pointer, not the model.")
    if as_onnx:
        if facts.kind == "onnx":
            return None
        return RULES["file-not-onnx"].finding(f"{name} is {facts}, not an ONNX model.")
    if facts.kind != "engine":
        remedy = "Build an engine from it, or check it with --trt-onnx."
        return RULES["file-not-a-plan"].finding(
            f"{name} is {facts}, not a plan.", remedy=remedy if facts.kind == "onnx" else None
        )
    if facts.declared_size is None:
        message = f"{name} ends after {facts.size:,} bytes, before the plan's header does."
        return RULES["file-truncated"].finding(message)
    expected = facts.prefix_size + facts.declared_size
    if facts.size == expected:
        return None
    return RULES["file-truncated" if facts.size < expected else "file-padded"].finding(
        f"{name} has {facts.size:,} bytes, and its header says {expected:,}.\nIt is {facts}."
    )


def judge_unfetched(name: str, *, is_pointer: bool) -> Finding:
    """Return the finding for an engine in a store, on a machine that could have run it."""
    why = "With a GPU, its manifest does not stand for it."
    if is_pointer:
        return RULES["file-lfs-pointer"].finding(f"{quote(name)} is a Git LFS pointer. {why}")
    message = f"{quote(name)} is not there. {why}"
    return RULES["file-unreadable"].finding(message, remedy="Fetch it, as with dvc pull.")


def judge_external_data(name: str, files: Iterable[ExternalData]) -> Finding | None:
    """Return what is wrong with the first bad file among those with an ONNX model's weights."""
    for data in files:
        subject = f"{quote(name)} keeps weights in {quote(data.location)}, which"
        if data.file is None:
            remedy = "Copy that file along with the model. Its path starts at the model's folder."
            message = f"{subject} is missing or cannot be read."
            return RULES["file-unreadable"].finding(message, remedy=remedy)
        if data.file.kind == "lfs-pointer":
            return RULES["file-lfs-pointer"].finding(f"{subject} is a Git LFS pointer.")
        if data.file.size < data.needed:
            message = f"{subject} has {data.file.size:,} bytes. The model needs {data.needed:,}."
            return RULES["file-truncated"].finding(message, remedy="Copy or export both again.")
    return None


def judge_prefix(name: str, facts: FileFacts, *, consumer: str | None) -> list[Finding]:
    """`consumer` is Triton or DeepStream, which hand TensorRT the whole file."""
    if not facts.prefix_size:
        return []
    finding = RULES["file-has-prefix"].finding(
        f"{quote(name)} is {facts}.\n"
        + (
            f"{consumer} cannot load it."
            if consumer
            else "The checks skip the metadata; TensorRT does not."
        ),
        remedy="Unless your loader skips it too, ship only what "
        f"tail -c +{facts.prefix_size + 1} prints of the file.",
    )
    return [replace(finding, level="error") if consumer else finding]


@contextlib.contextmanager
def reading_snapshots() -> Iterator[None]:
    """End the check with `snapshot-invalid` if the block meets a snapshot that cannot be used."""
    try:
        yield
    except SnapshotError as error:
        finding = RULES["snapshot-invalid"].finding(str(error), remedy=error.remedy)
        raise Blocked(replace(finding, file=error.file, line=error.line)) from None
