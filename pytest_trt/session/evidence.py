"""What helps with a wrong answer: its arrays on disk, and the command that finds the node."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import trtexec_shape
from pytest_trt.files.atomic import write_atomically
from pytest_trt.session import ModelSession
from pytest_trt.trtexec import public_flags

if TYPE_CHECKING:  # The default gate does without NumPy in pytest's own process.
    from pytest_trt.files.arrays import Arrays

_CAN_BISECT = ("output-not-finite", "reference-mismatch")


def with_evidence(
    session: ModelSession, findings: list[Finding], profile: int | None, **arrays: Arrays
) -> list[Finding]:
    """Return the findings of one run, after saving its `inputs`, `expected` and `actual`.

    `profile` is the one that the engine ran in, and None if no engine did.
    """
    if not findings:
        return []
    lines, inputs = [], None
    if (folder := session.options.artifacts) and arrays:
        try:
            place = folder / session.model.id.replace("/", "-")
            folder = _save(place, findings[0].rule, arrays, session.sources())
            lines.append(f"The arrays are in {_typed(session, folder)}.")
            inputs = folder / "inputs.npz"
        except OSError as error:
            lines.append(f"The arrays cannot be saved in {folder}: {error.strerror}.")
    if profile is not None and any(finding.rule in _CAN_BISECT for finding in findings):
        lines.append(f"Find the node with: {_bisect_command(session, profile, inputs)}")
        if findings[0].rule == "reference-mismatch" and not session.reference_onnx():
            lines.append("If the ONNX model has changed, add the earlier one with --reference.")
    return [replace(each, remedy="\n".join((each.remedy, *lines))) for each in findings]


def _save(place: Path, rule: str, files: dict[str, Arrays], sources: list[Path]) -> Path:
    import numpy as np

    from pytest_trt.files.arrays import digest, dump_npz, portable

    folder = place / f"{rule}-{digest(files['inputs'])[:8]}"
    for file, arrays in files.items():
        if file != "inputs":  # Those keep their exact types, as a sample has to.
            arrays = {name: portable(np.ma.getdata(array)) for name, array in arrays.items()}
        write_atomically(folder / f"{file}.npz", dump_npz(arrays), sources=sources)
    return folder


def _typed(session: ModelSession, path: Path) -> Path:
    start = session.options.start
    return path.relative_to(start) if path.is_relative_to(start) else path


def _bisect_command(session: ModelSession, profile: int, inputs: Path | None) -> str:
    own, reference, options = session.own_onnx(), session.reference_onnx(), session.options
    model = session.model.path if session.model.is_from_onnx and session.model.command else own
    model = model or reference
    words = ["pytest-trt", "bisect", str(_typed(session, model)) if model else "MODEL.onnx"]
    pasted = "" if session.model.command else options.build or session.settings.build
    flags = public_flags(pasted) if own else _shape_flags(session, profile)
    words += [f"--build={flags}"] if flags else []
    words += (
        [f"--reference={_typed(session, reference)}"]
        if reference and reference not in (own, model)
        else []
    )
    words += [f"--inputs={_typed(session, inputs)}"] if inputs else []
    words += [f"--plugin={plugin}" for plugin in options.plugins]
    reminder = "" if own else "\nAdd the engine's other flags, such as --fp16, with --build."
    return shlex.join(words) + reminder


def _shape_flags(session: ModelSession, profile: int) -> str:
    contract = session.bindings().contract
    ranged = [name for name, tensor in contract.inputs.items() if tensor.has_ranges]

    def listed(point: Point) -> str:
        request = contract.request_at(profile, point)
        return ",".join(trtexec_shape(name, request[name]) for name in ranged)

    return " ".join(f"--{point}Shapes={listed(point)}" for point in POINTS) if ranged else ""
