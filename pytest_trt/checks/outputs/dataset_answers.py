"""Stream a data set through models, and keep only the arrays that the metric reads."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.outputs.dataset_files import DataFile
from pytest_trt.checks.outputs.dataset_models import Answerer
from pytest_trt.checks.outputs.dataset_progress import with_bar
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.samples import Pieces, first_misfit, join
from pytest_trt.rules.accuracy.verdict import invalid
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import WrongResult
from pytest_trt.session.onnx_model import InputsRefused


@dataclass(frozen=True)
class Gathered:
    outputs: list[Arrays]  # Of each model.
    labels: Arrays
    left_out: set[str]
    remark: str  # Why a sample is a whole file, if it is.

    def __str__(self) -> str:
        def listed(arrays: Arrays) -> str:
            each = (
                f"{quote(name)} {dims(a.shape)} of {'arrays' if a.dtype == object else a.dtype}"
                for name, a in arrays.items()
            )
            return ", ".join(each) or "none"

        given = f"The outputs: {listed(self.outputs[-1])}. The labels: {listed(self.labels)}."
        return f"{given}{self.remark}"


def read_files(session: ModelSession, paths: Sequence[Path], title: str) -> Iterator[DataFile]:
    """Yield one file at a time. All have to have the same labels."""
    first, usual, texts = "", set[str](), dict[str, tuple[bool, str]]()
    for path in with_bar(paths, title, session.show_progress):
        file = DataFile.read(path, session.project.label(path), session.bindings())
        if not first:
            first, usual = file.name, set(file.labels)
        if file.labels.keys() != usual:
            theirs = f"{quote(first)} has {names(sorted(usual))}"
            raise invalid(f"{quote(file.name)} has the labels {names(file.labels)}, and {theirs}.")
        for name, array in ((name, a) for name, a in file.labels.items() if a.size):
            is_text = array.dtype.kind in "SU"
            was_text, other = texts.setdefault(name, (is_text, file.name))
            if is_text != was_text:  # NumPy would join them as text.
                files = f"{quote(other)} and {quote(file.name)}"
                raise invalid(f"The label {quote(name)} is text in only one of {files}.")
        yield file


def gather(
    session: ModelSession,
    paths: Sequence[Path],
    models: Sequence[Answerer],
    kept: Collection[str] | None = None,
) -> Gathered:
    """Return the outputs and labels with the `kept` names, or all. The reference comes last.

    Each model has a pass of its own, since a change of kernels needs a new context.
    """
    known = list(session.bindings().contract.outputs)
    wanted, left_out = [name for name in known if kept is None or name in kept], set(known)
    outputs, labels, rows = list[Pieces](), Pieces(), list[int]()
    for model in models:
        outputs.append(pieces := Pieces())
        for file in read_files(session, paths, model.title):
            for name, array in _answers(file, model, wanted).items():
                pieces.setdefault(name, []).append(array)
            if len(outputs) == 1:
                rows.append(file.rows)
                left_out.update(file.labels)
                for name in (name for name in file.labels if kept is None or name in kept):
                    labels.setdefault(name, []).append(file.labels[name])
    if not (shared := [name for name in wanted if all(name in each for each in outputs)]):
        raise invalid(f"{models[-1].title} has none of the engine's outputs: {names(wanted)}.")
    outputs = [{name: each.pop(name) for name in shared} for each in outputs]
    remark = ""
    if misfit := first_misfit([*outputs, labels], rows):
        index, name, array = misfit
        remark = (
            f"\nEach file is one sample, since {quote(session.project.label(paths[index]))} has "
            f"{rows[index]} rows, and {quote(name)} is {dims(array.shape)} there."
        )
    *joined, truth = join([*outputs, labels], rows)
    return Gathered(joined, truth, set() if kept is None else left_out - set(kept), remark)


def _answers(file: DataFile, model: Answerer, wanted: Collection[str]) -> Arrays:
    try:
        return file.answers(model.bindings, model.run, wanted)
    except (WrongResult, InputsRefused) as blocked:
        where = f"\nThe inputs are those of {quote(file.name)}."
        findings = (replace(each, message=each.message + where) for each in blocked.findings)
        raise type(blocked)(*findings) from None
