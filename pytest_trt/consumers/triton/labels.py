"""Judge the label files of a Triton config by the model's classes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from pytest_trt.consumers import label_files
from pytest_trt.consumers.triton.repository import ModelFolder
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote


def judge_labels(model: ModelFolder, engine: Snapshot) -> Iterator[Finding]:
    source, known = model.document.source, engine.labels.names if engine.labels else ()
    outputs, tensors = model.document.config.output, engine.outputs
    files = {entry.label_filename for entry in outputs} - {""}
    for index, entry in enumerate(outputs):
        file, place = entry.label_filename, ("output", index, "label_filename")
        tensor, path = tensors.get(entry.name), model.folder / file
        if not tensor or not os.path.isfile(path):  # noqa: PTH113  (other rules report both)
            continue
        try:
            names = label_files.triton_names(label_files.read_lines(path))
        except ValueError as error:
            yield label_files.unreadable(source, place, file, error)
            continue
        yield from label_files.judge_marks(source, place, file, names, "Triton")
        sizes = tensor.observed_shape
        # With several files, the model's names may be those of another output.
        own = known if len(files) == 1 or len(known) in sizes else ()
        if problem := _moved(names, own) or _shifted(names, sizes):
            message = f"in {quote(file)}, {problem}."
            yield source.finding("triton-labels-mismatch", place, message, None, entry.name)


def _moved(names: Sequence[str], known: Sequence[str]) -> str | None:
    """A file may word the names otherwise than the model does, but not move one."""
    theirs = label_files.plain(known)
    places = {name: index for index, name in enumerate(theirs) if name}
    for index, name in enumerate(label_files.plain(names)):
        if name in places and theirs[index : index + 1] != [name]:
            return f"{quote(names[index])} is class {index}, and it is {places[name]} in the model"
    return None


def _shifted(names: Sequence[str], sizes: Sequence[object]) -> str | None:
    """Blank lines are surely a mistake if the other lines name all the classes."""
    blank = [number for number, name in enumerate(names, 1) if not label_files.bare(name)]
    classes = len(names) - len(blank)
    if blank and classes > 1 and classes in sizes[-1:]:
        return (
            f"line {blank[0]} is blank, which gives {len(names)} lines for {classes} classes.\n"
            "Triton counts a blank line as a class, so each name after it is for another class"
        )
    return None
