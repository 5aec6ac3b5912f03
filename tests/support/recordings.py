"""What the worker answered on a real GPU, as tests/recorded/ holds it.

There is one file for each TensorRT. It has each model's questions in words, and on the same line
the answers in the order in which they came. The last answer stands for all later ones.
"""

import functools
import json
import math
from pathlib import Path

import msgspec

from pytest_trt.facts.captured import Library
from pytest_trt.facts.requests import Case, PackedArray
from pytest_trt.facts.text import named_dims
from pytest_trt.worker import protocol

FOLDER = Path(__file__).parents[1] / "recorded"
RTX, FULL, LEAN = "tensorrt_rtx-1.4.0.76", "tensorrt-8.5.3.1", "tensorrt_lean-11.0.0.114"
MACHINE = "(the machine)"  # In place of a model, for what is asked before there is one.


def library(recording):
    return Library(*recording.split("-"))


def question(request, refitted=None):
    """Return a request in words. Two requests that have the same words get the same answer."""
    if refitted and not isinstance(request, protocol.Start):
        return f"{question(request)}, refitted from {refitted}"
    if isinstance(request, protocol.Execute) and isinstance(case := request.inputs, Case):
        words = [f"run {case.profile} {case.point or 'a sample'}"]
        words += [f"{name} in {r.min}..{r.max}" for name, r in case.ranges.items()]
        return ", ".join((*words, *(Path(sample).name for sample in case.samples)))
    if isinstance(request, protocol.Execute):
        given = request.inputs
        words = [f"execute {given.profile}", request.kernels, request.guard and "guarded"]
        return ", ".join(filter(None, (*words, *map(_outline, *_columns(given.arrays)))))
    if isinstance(request, protocol.Probe):
        return f"probe {request.profile}, {named_dims(request.shapes)}"
    if isinstance(request, protocol.Measure):
        return "measure memory and time" if request.timed else "measure memory"
    if isinstance(request, protocol.Serve):
        words = (f"serve {request.mode}", request.kernels, f"{request.contexts} at once")
        return ", ".join(filter(None, (*words, request.weights and str(request.weights.amount))))
    if isinstance(request, protocol.Build) and request.recipe.replay:
        return f"build, replaying {' '.join(map(str, request.recipe.replay.layers.values()))}"
    if isinstance(request, protocol.Build) and request.recipe.record_tactics:
        return "build, recording tactics"
    return type(request).__name__.lower()


def _columns(arrays):
    from pytest_trt.worker.wire import unpack

    return arrays, unpack(arrays).values()


def _outline(name, array):
    values = array.astype(float).reshape(-1)
    shown = [f"{value:.4g}" for value in values]
    if len(shown) > 8:
        shown = [*shown[:4], "..", *shown[-4:], f"(sum {values.sum():.6g})"]
    return f"{name} {list(array.shape)} = {' '.join(shown)}"


def to_document(reply):
    """Return a reply with its arrays as numbers, and without the identity of the GPU."""
    document = reply.to_dict()
    document.get("environment", {}).pop("gpu", None)
    for run, stored in zip(_runs(reply), document.get("runs", [document]), strict=False):
        for name, array in zip(*_columns(run.outputs), strict=True):
            # The shortest text that gives the same number back.
            stored["outputs"][name]["data"] = " ".join(str(value) for value in array.reshape(-1))
    return document


def _runs(reply):
    return [reply] if isinstance(reply, protocol.Executed) else getattr(reply, "runs", [])


def from_document(document):
    def packed(run):
        return run | {"outputs": {name: _array(**a) for name, a in run["outputs"].items()}}

    if document["type"] == "Executed":
        document = packed(document)
    elif document["type"] == "ServedRuns":
        document = document | {"runs": list(map(packed, document["runs"]))}
    return msgspec.convert(document, protocol.Reply)


def _array(dtype, shape, data):
    import ml_dtypes  # noqa: F401  (It teaches NumPy the name bfloat16.)
    import numpy as np

    values = [{"True": 1, "False": 0}.get(word, word) for word in data.split()]
    assert len(values) == math.prod(shape)
    return PackedArray(dtype, tuple(shape), np.array(values, float).astype(dtype).tobytes())


@functools.cache
def read(recording):
    path = FOLDER / f"{recording}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def answers(recording, model, asked):
    recorded = read(recording).get(model, {})
    assert asked in recorded, f"{recording} has no {asked!r} for {model}; run pytest --record"
    return recorded[asked]


def write(recording, exchanges):
    """Add (model, question, answers) to a file. Of several series, the longest is kept."""
    models = {}
    for model, asked, series in sorted(exchanges, key=lambda exchange: len(exchange[2])):
        while len(series) > 1 and series[-1] == series[-2]:
            series.pop()
        models.setdefault(model, {})[asked] = series
    for model, earlier in read(recording).items():
        models[model] = earlier | models.get(model, {})
    blocks = (
        f"{json.dumps(model)}: {{\n"
        + ",\n".join(f" {json.dumps(q)}: {json.dumps(a)}" for q, a in sorted(asked.items()))
        + "\n}"
        for model, asked in sorted(models.items())
    )
    (FOLDER / f"{recording}.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n")
    read.cache_clear()
