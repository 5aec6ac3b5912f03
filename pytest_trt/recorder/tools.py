"""What a command's processes have pytest's own Python do, since theirs may lack our packages."""

from __future__ import annotations

import contextlib
import json
import shutil
import sys
from pathlib import Path

from pytest_trt.files.onnx_graph import read_external_data, read_graph
from pytest_trt.recorder.inside.backups import Backups
from pytest_trt.recorder.inside.journal import Journal

# By TensorProto.DataType. The rest is FLOAT.
_DTYPES = {2: "UINT8", 3: "INT8", 6: "INT32", 7: "INT64", 9: "BOOL", 10: "HALF", 16: "BF16"}


def main(folder: str) -> int:
    tool, *arguments = sys.argv[1:]
    if tool == "trtexec":
        from pytest_trt.recorder.trtexec import trtexec

        return trtexec(arguments, Journal(Path(folder)))
    if tool == "protect":
        Backups(Journal(Path(folder)).backups).protect_from_copy(arguments)
        return 0
    with contextlib.suppress(OSError, ValueError):  # The parser reports such a model.
        if tool == "keep":
            keep(*map(Path, arguments))
        else:
            print(json.dumps(_outline(Path(arguments[0]))))
    return 0


def keep(model: Path, weights: Path, copy: Path) -> None:
    """Copy an ONNX model, and its external data from the folder `weights`."""
    if model != copy:
        shutil.copy2(model, copy)
    for location in (Path(data.location) for data in read_external_data(copy)):
        if not location.is_absolute() and ".." not in location.parts:
            (copy.parent / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(weights / location, copy.parent / location)


def _outline(model: Path) -> dict[str, object]:
    graph = read_graph(model)
    if not graph.outputs:
        raise ValueError("it is no model")

    def described(name: str) -> tuple[str, str, object]:
        shape = graph.inputs.get(name) or [-1] * len(graph.axis_names.get(name, ()))
        return name, _DTYPES.get(graph.element_types.get(name, 0), "FLOAT"), shape

    inputs, outputs = (list(map(described, names)) for names in (graph.inputs, graph.outputs))
    return {"inputs": inputs, "outputs": outputs, "nodes": len(graph.nodes)}
