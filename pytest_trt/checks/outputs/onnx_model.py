"""An ONNX model's outputs and envelopes, from ONNX Runtime in a worker or from the cache."""

from __future__ import annotations

import contextlib
import importlib.metadata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pytest_trt.checks.outputs import reference_cache
from pytest_trt.facts.base import InputError
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.precision import Precision, Rounding
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays, Envelopes, Expected, digest
from pytest_trt.files.calibration import read_scales
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import read_external_data, weight_files
from pytest_trt.files.reading import file_digest
from pytest_trt.rules.failures.file import judge_external_data, judge_file
from pytest_trt.rules.failures.run import judge_failure
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.envelopes import METHOD, carried_over
from pytest_trt.session import ModelSession
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack, unpack
from pytest_trt.wrappers import plans_in

SECONDS = 3600.0
# The distributions that provide the module onnxruntime.
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-training")


def unusable(label: str, reason: str, log: tuple[str, ...] = ()) -> Blocked:
    message = f"The reference {quote(label)} cannot be used.\n{reason.removesuffix('.')}."
    return Blocked(RULES["reference-unusable"].finding(message, log=log))


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Blame what goes wrong in the block on the reference, and not on the engine."""
    try:
        yield
    except Blocked as blocked:
        cause = blocked.finding
        raise unusable(label, f"{cause.rule}: {cause.headline}", cause.log) from None


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def require_whole(path: Path, label: str) -> None:
    """Require a whole plan, or an ONNX model with all its external data."""
    try:
        if not path.is_file():
            raise OSError(0, "There is no such file")
        if not is_onnx(path) and plans_in(path):  # Its own session unpacks it.
            return
        finding = judge_file(path.name, read_header(path), as_onnx=is_onnx(path))
        if finding is None and is_onnx(path):
            finding = judge_external_data(path.name, read_external_data(path))
    except OSError as error:
        raise unusable(label, str(error.strerror)) from None
    if finding:
        raise unusable(label, finding.headline)


@cache
def runtime_version() -> str:
    for name in _RUNTIMES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return f"{name} {importlib.metadata.version(name)}"
    return ""


class OnnxModel:
    """With `tensors`, the model gives those in place of its outputs."""

    def __init__(
        self, session: ModelSession, path: Path, label: str, tensors: Sequence[str] = ()
    ) -> None:
        self.path, self.label = path, label
        self.cached = 0  # How many outputs came from the cache.
        self._session, self._tensors = session, tuple(tensors)

    def outputs(self, inputs: Arrays) -> Expected:
        return self._get(inputs, None)

    def envelopes(self, inputs: Arrays, precision: Precision) -> Envelopes | None:
        return self._get(inputs, self._rounding(precision)).envelopes

    def envelopes_of(
        self, outputs: Arrays, inputs: Arrays, precision: Precision
    ) -> Envelopes | None:
        """Return the envelopes around an engine's `outputs`, or None if the model cannot be run."""
        with contextlib.suppress(Blocked):
            if measured := self.envelopes(inputs, precision):
                return carried_over(measured, self.outputs(inputs).outputs, outputs)
        return None

    def _rounding(self, precision: Precision) -> Rounding:
        # Some of full TensorRT's TF32 kernels truncate. None of TensorRT-RTX's has been seen to.
        found = self._session.known_environment
        truncating = precision == "FP32" and not (
            found and found.device and found.library and found.library.rtx
        )
        cache = Path(self._session.model.build.calibration_cache or "")
        scales = read_scales(cache) if precision == "INT8" and cache.is_file() else {}
        return Rounding(precision, truncating, scales)

    def _get(self, inputs: Arrays, rounding: Rounding | None) -> Expected:
        session = self._session
        declared = {n: s for n, s in session.settings.outputs.items() if s.detections is not None}
        settings = declared if rounding else {}
        files = session.once(("digest", self.path), self._digest)
        parts = files, runtime_version(), METHOD, self._tensors, digest(inputs), rounding, settings
        if stored := reference_cache.find(key := repr(parts)):
            self.cached += rounding is None
            return stored
        request = protocol.Refer(self.path, self._tensors, pack(inputs), rounding, settings)
        doing = "measuring envelopes" if rounding else "running ONNX Runtime"
        with blaming(self.label):
            reply = session.cpu.ask(request, protocol.Referred, doing, SECONDS)
        if isinstance(reply, Failure):
            if reply.kind == "options":
                raise InputError(reply.summary)
            if reply.kind == "internal" and not rounding:
                raise Blocked(judge_failure(reply, f"While {doing}."))
            raise unusable(self.label, reply.summary)
        return reference_cache.keep(key, Expected.of(unpack(reply.expected)))

    def _digest(self) -> list[str]:
        require_whole(self.path, self.label)
        return [file_digest(path) for path in (self.path, *weight_files(self.path))]


def model_to_measure(session: ModelSession) -> OnnxModel | None:
    """Return the model that tells how far rounding moves the engine's outputs, if there is one."""
    path = session.reference_onnx() or session.own_onnx()
    return OnnxModel(session, path, session.project.label(path)) if path else None
