"""Build an engine with further outputs, run it, and judge those and its own."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pytest_trt.checks.outputs.expected import with_onnx
from pytest_trt.cli.bisect.cuts import Cuts
from pytest_trt.facts.build import IOFormat
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.requests import Given, Kernels
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.tolerance.elements import Closeness
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed
from pytest_trt.session.onnx_model import OnnxModel
from pytest_trt.worker.wire import pack, unpack

LARGEST_FP16 = 65504
_Odd = Callable[[NDArray[Any]], NDArray[Any]]


def with_timing_cache(session: ModelSession, folder: Path) -> ModelSession:
    """Return a session whose builds share one timing cache, and so keep their kernels."""
    model, cache = session.model, folder / "timing.cache"
    with contextlib.suppress(OSError):
        shutil.copyfile(model.build.timing_cache or "", cache)  # The user's own stays as it is.
    flags = {k: v for k, v in model.build.flags.items() if k != "ERROR_ON_TIMING_CACHE_MISS"}
    options = replace(model.build, timing_cache=str(cache), flags=flags)
    line = dataclasses.replace(model.line, options=options)
    settings = replace(model.settings, tactics=None)
    return ModelSession(dataclasses.replace(model, line=line, settings=settings), session.options)


@dataclass(frozen=True)
class Look:
    """One run. `faults` are those of the engine's own outputs, and `tensors` the further ones."""

    faults: list[Finding]
    values: Arrays
    tensors: dict[str, Closeness]
    gaps: Sequence[NotVerified | Finding] = ()  # Of the comparison of the engine's own outputs.


@dataclass(frozen=True)
class Reproduction:
    """The inputs and kernels to look with. With no `reference`, only NaN and inf are faults."""

    session: ModelSession
    feed: Feed
    kernels: Kernels | None
    reference: OnnxModel | None

    def look(self) -> Look:
        return self._look(self.session, ())

    def look_at(self, tensors: Sequence[str], cuts: Cuts, folder: Path) -> Look:
        path, added = cuts.write(tensors, folder)
        model, outputs = self.session.model, len(self.session.bindings().outputs)
        formats = tuple(filter(None, model.build.formats_of("OUTPUT", outputs)))
        formats += (IOFormat(None, ("LINEAR",)),) * added if formats else ()
        line = dataclasses.replace(model.line, options=replace(model.build, output_formats=formats))
        marked = ModelSession(
            dataclasses.replace(model, path=path, line=line), self.session.options
        )
        with contextlib.closing(marked):
            return self._look(marked, tensors)

    def on_cpu(self, path: Path, tensors: Sequence[str]) -> Arrays:
        return self._model(path, tensors).outputs(self.feed.arrays).outputs

    def judge(self, values: Arrays, odd: _Odd | None = None) -> dict[str, Closeness]:
        """Judge tensors from inside the model. What is `odd` is a fault in the reference too."""
        judged = {name: Closeness(name) for name in values}
        if self.reference is not None and values:
            comparison = with_onnx(
                self.session, self.feed, self._model(self.reference.path, list(values))
            )
            # A mask's value is any that is low enough, and FP16 has none as low as FP32's.
            unmasked = {
                name: np.ma.MaskedArray(array, (array <= -1e4) & (wanted <= -LARGEST_FP16))
                if (wanted := comparison.expected[name]).shape == array.shape
                else array
                for name, array in values.items()
            }
            judged |= {each.name: each for each in comparison.of(unmasked).outputs}
        for name, array in values.items():
            if odd and odd(array.astype(np.float32)).any() and not judged[name].fault:
                judged[name] = Closeness(name, " in not being finite", load=math.inf)
        return judged

    def _look(self, session: ModelSession, tensors: Sequence[str]) -> Look:
        feed, own = self.feed, [tensor.name for tensor in self.session.bindings().outputs]
        given = Given(feed.profile, pack(feed.arrays), feed.facts)
        executed, findings = ModelExecutor(session, self.kernels).execute(given)
        if not executed.outputs:
            raise Blocked(*findings)
        values = unpack(executed.outputs)
        faults = [f for f in findings if f.rule == "output-not-finite" and f.tensor in own]
        odd = _odd_like([values[fault.tensor] for fault in faults if fault.tensor])
        gaps: list[NotVerified | Finding] = []
        if self.reference is not None and not faults:
            comparison = with_onnx(self.session, feed, self.reference)
            compared = comparison.of({name: values[name] for name in own})
            faults, gaps = compared.findings, compared.gaps
        marked = {name: values[name] for name in tensors}
        return Look(faults, marked, self.judge(marked, odd) if faults else {}, gaps)

    def _model(self, path: Path, tensors: Sequence[str]) -> OnnxModel:
        return OnnxModel(self.session, path, self.session.project.label(path), tensors)


def _odd_like(outputs: Sequence[NDArray[Any]]) -> _Odd | None:
    """Return what finds the start of outputs that are not finite. Masks are -inf by design."""
    if any(np.isneginf(each.astype(np.float32)).any() for each in outputs):
        return lambda values: ~np.isfinite(values)
    return (lambda values: ~(values < np.inf)) if outputs else None
