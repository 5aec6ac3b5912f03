"""What the worker answered on a real GPU, as tests/recorded/ holds it.

There is one compressed file for each TensorRT. It has each model's questions in words, and on the
same line the answers in the order in which they came. The last answer stands for all later ones.
A question names every array that is sent with it, so other inputs get no answer.
"""

import difflib
import functools
import json
import lzma
import math
import os
import zlib
from pathlib import Path

import msgspec

from pytest_trt.facts.captured import Library
from pytest_trt.facts.requests import Case, PackedArray
from pytest_trt.facts.text import named_dims
from pytest_trt.worker import protocol

FOLDER = Path(__file__).parents[1] / "recorded"
ALL = RTX, FULL, LEAN = "tensorrt_rtx-1.4.0.76", "tensorrt-8.5.3.1", "tensorrt_lean-11.0.0.114"
MACHINE = "(the machine)"  # In place of a model, for what is asked before there is one.
NOTES = "PYTEST_TRT_TEST_QUESTIONS"  # The variable that names a file to note each question in.
_SHOWN = 3


class MissingRecordingError(LookupError):
    def __init__(self, recording, model, asked):
        nearest = difflib.get_close_matches(asked, read(recording).get(model, ()), 1)
        super().__init__(
            f"Missing recording: {recording} has no answer for the model {model}.\n"
            f"  asked:   {asked}\n"
            f"  nearest: {nearest[0] if nearest else 'none'}\n"
            "If the question is right, ask it in a test that uses `repo`, "
            "and run `pytest -m gpu --record` with that TensorRT."
        )


def library(recording):
    return Library(*recording.split("-"))


def question(request, refitted=None):
    """Return a request in words. Two requests that have the same words get the same answer."""
    words = [*_words(request)]
    if refitted and not isinstance(request, protocol.Start):
        words.append(f"refitted from {refitted}")
    return ", ".join(filter(None, words))


def _words(request):
    if isinstance(request, protocol.Execute):
        inputs, how = request.inputs, (request.kernels, request.guard and "guarded")
        if not isinstance(inputs, Case):
            return f"execute {inputs.profile}", *how, _outline(inputs.arrays)
        return (
            f"run {inputs.profile} {inputs.point or 'a sample'}",
            *how,
            *(f"{name} in {r.min}..{r.max}" for name, r in inputs.ranges.items()),
            *(f"{Path(path).name} {{{_sample(path)}}}" for path in inputs.samples),
            *(
                f"{name} as {values.to_json()}".replace('"', "")
                for name, values in inputs.chosen.items()
            ),
            inputs.supplied and f"supplied {{{_outline(inputs.supplied)}}}",
        )
    if isinstance(request, protocol.Probe):
        return f"probe {request.profile}", named_dims(request.shapes)
    if isinstance(request, protocol.Measure):
        what = "measure memory and time" if request.timed else "measure memory"
        return what, request.kernels, *_feeds([feed] for feed in request.feeds)
    if isinstance(request, protocol.AnswerOnce):
        return "answer once", request.kernels, *_feeds([[request.feed]])
    if isinstance(request, protocol.Serve):
        return (
            f"serve {request.mode}",
            request.kernels,
            f"{request.contexts} at once",
            request.weights and str(request.weights.amount),
            *_feeds(request.feeds),
        )
    if isinstance(request, protocol.Build) and request.recipe.replay:
        return "build", f"replaying {' '.join(map(str, request.recipe.replay.layers.values()))}"
    if isinstance(request, protocol.Build) and request.recipe.record_tactics:
        return "build", "recording tactics"
    return (type(request).__name__.lower(),)


def _feeds(profiles):
    for profile, feeds in enumerate(profiles):
        yield from (f"profile {profile} {{{_outline(feed)}}}" for feed in feeds)


def _sample(path):
    from pytest_trt.files.arrays import read_npz
    from pytest_trt.worker.wire import pack

    try:
        return _outline(pack(read_npz(Path(path))))
    except ValueError as error:
        return f"unreadable: {error}"


def _outline(arrays):
    """Return each array's type and shape, its first values to read, and a checksum of them all."""
    outlines = []
    for name, array in zip(*_columns(arrays), strict=True):
        first = array.reshape(-1)[:_SHOWN]
        numbers = first.dtype.isbuiltin == 2 or first.dtype.kind in "biuf"  # 2 is for ml_dtypes.
        shown = [f"{value:.4g}" for value in first.astype(float)] if numbers else []
        shown += [".."] * (array.size > len(shown))
        head = f"{name} {array.dtype} {list(array.shape)} ="
        outlines.append(" ".join((head, *shown, f"#{zlib.crc32(arrays[name].data):08x}")))
    return ", ".join(outlines)


def _columns(arrays):
    from pytest_trt.worker.wire import unpack

    return arrays, unpack(arrays).values()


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
    path = FOLDER / f"{recording}.json.xz"
    return json.loads(lzma.decompress(path.read_bytes())) if path.exists() else {}


def has(recording, model, asked):
    return asked in read(recording).get(model, {})


def answers(recording, model, asked):
    if NOTES in os.environ:
        with Path(os.environ[NOTES]).open("a") as notes:
            notes.write(json.dumps([recording, model, asked]) + "\n")
    if not has(recording, model, asked):
        raise MissingRecordingError(recording, model, asked)
    return read(recording)[model][asked]


def write(recording, exchanges):
    """Add (model, question, answers) to a file. Of several series, the longest is kept."""
    models = {}
    for model, asked, series in sorted(exchanges, key=lambda exchange: len(exchange[2])):
        while len(series) > 1 and series[-1] == series[-2]:
            series.pop()
        models.setdefault(model, {})[asked] = series
    for model, earlier in read(recording).items():
        models[model] = earlier | models.get(model, {})
    _save(recording, models)


def prune(recording, used):
    """Keep only the (recording, model, question) entries in `used`. Return how many went."""
    models = {
        model: {q: series for q, series in asked.items() if (recording, model, q) in used}
        for model, asked in read(recording).items()
    }
    removed = sum(map(len, read(recording).values())) - sum(map(len, models.values()))
    if removed:
        _save(recording, {model: asked for model, asked in models.items() if asked})
    return removed


def _save(recording, models):
    blocks = (
        f"{json.dumps(model)}: {{\n"
        + ",\n".join(f" {json.dumps(q)}: {json.dumps(a)}" for q, a in sorted(asked.items()))
        + "\n}"
        for model, asked in sorted(models.items())
    )
    text = "{\n" + ",\n".join(blocks) + "\n}\n"
    (FOLDER / f"{recording}.json.xz").write_bytes(lzma.compress(text.encode()))
    read.cache_clear()
