"""A Q/DQ export differs from its source model by design. So its graph and scales are judged apart.

The graph is compared without the Q/DQ nodes. The scales only have to leave something of the answer:
what they cost in accuracy is for `dataset` to measure.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import final

import numpy as np

from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.failures.run import judge_failure
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.dtypes import Array
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed, sources_at
from pytest_trt.session.onnx_model import SECONDS, InputsRefused, OnnxModel
from pytest_trt.worker import protocol

_LOST = 0.5  # An output is lost if its error is over this share of its size.
_MASKED = 1e9  # A masked logit would outweigh all the others.


def is_quantized(precision: Precision | None) -> bool:
    return precision not in (None, "FP32", "FP16", "BF16")


@final
class Quantization:
    """The copy of the model is made only when it is first needed."""

    def __init__(self, session: ModelSession, own: OnnxModel) -> None:
        self._session, self._own = session, own
        self._folder = tempfile.TemporaryDirectory()
        self._lost = Counter[str]()  # In how many cases each output was.
        self._lossy = self.used = False

    def close(self) -> None:
        self._folder.cleanup()

    @cached_property
    def model(self) -> OnnxModel:
        """The model without its Q/DQ nodes."""
        request = protocol.Unquantize(self._own.path, Path(self._folder.name, "unquantized.onnx"))
        doing = "taking out the Q/DQ nodes"
        reply = self._session.cpu.ask(request, protocol.Unquantized, doing, SECONDS)
        if isinstance(reply, Failure):
            raise Blocked(judge_failure(reply, f"While {doing}."))
        self._lossy = reply.lossy
        return OnnxModel(self._session, request.into, self._own.label)

    def is_shared(self, feed: Feed, quantized: Arrays, expected: Arrays) -> bool:
        """Return whether the source model quantizes too: it is far closer with the Q/DQ nodes."""
        plain = self.model.outputs(feed.arrays).outputs
        known = [name for name in quantized if name in expected]
        near, far = (sum(_error(e[n], expected[n]) for n in known) for e in (quantized, plain))
        return near < far / 2

    def without(
        self, feed: Feed, quantized: Arrays, precision: Precision | None
    ) -> tuple[Arrays, Precision | None]:
        """Return the outputs without the Q/DQ nodes, and the precision that is left."""
        plain = self.model.outputs(feed.arrays).outputs
        self.used = True
        self._lost.update(name for name in quantized if _is_lost(quantized[name], plain[name]))
        types = self._session.bindings().tensors
        left: Precision = "BF16" if any(tensor.dtype == "BF16" for tensor in types) else "FP16"
        outputs = {name: plain[name] for name in quantized}
        return outputs, coarsest((left, precision if self._lossy else None))

    def judge_scales(self, cases: int) -> Iterator[Finding]:
        """Yield the outputs that were lost in every case."""
        settings = self._session.settings.outputs
        lost = [name for name, times in self._lost.items() if times == cases]
        for name in (n for n in lost if n not in settings or settings[n].compare):
            if self._is_lost_on_safe_values(name):
                yield RULES["outputs-unverified"].finding(
                    f"The Q/DQ nodes of {quote(self._own.label)} change {quote(name)} by over "
                    "half of its size, in every case.\nWithout them, it matches the source model.",
                    tensor=name,
                    remedy="Calibrate it again. If its scales are for other values than these, "
                    "give the model `samples` like those that it was calibrated on.",
                )

    def _is_lost_on_safe_values(self, name: str) -> bool:
        """A model that was calibrated on values from 0 to 1 clips those that we choose."""
        arrays = sources_at(self._session, 0, "opt").feed({}).arrays
        try:
            return _is_lost(*(m.outputs(arrays).outputs[name] for m in (self._own, self.model)))
        except InputsRefused:
            return True


def _is_lost(quantized: Array, plain: Array) -> bool:
    return plain.dtype.kind == "f" and not _error(quantized, plain) <= _LOST


def _error(values: Array, right: Array) -> float:
    """Return the error as a share of the size. Rounding can change a shape, so that is none."""
    if values.shape != right.shape:
        return 0
    counted = np.isfinite(right) & (abs(right.astype(np.float64)) < _MASKED)
    ours, theirs = (array[counted].astype(np.float64) for array in (values, right))
    return float(np.linalg.norm(ours - theirs)) / max(float(np.linalg.norm(theirs)), 1e-30)
