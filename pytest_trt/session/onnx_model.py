"""An ONNX model's outputs and envelopes, from ONNX Runtime in a worker or from the cache."""

from __future__ import annotations

import contextlib
import importlib.metadata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from pytest_trt.facts.base import InputError
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.precision import PRECISIONS, Precision, Rounding
from pytest_trt.facts.text import quote
from pytest_trt.facts.values import Use
from pytest_trt.files.arrays import Arrays, Envelopes, Expected, digest
from pytest_trt.files.calibration import read_scales
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import read_external_data, weight_files
from pytest_trt.files.reading import file_digest
from pytest_trt.rules.failures.file import judge_external_data, judge_file
from pytest_trt.rules.failures.run import judge_failure
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.envelopes import METHOD, carried_over
from pytest_trt.session import ModelSession, reference_cache
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack, unpack
from pytest_trt.wrappers import plans_in

SECONDS = 3600.0
_BFLOAT16 = 16  # In ONNX's TensorProto.DataType.
# The distributions that provide the module onnxruntime.
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-training")

_T = TypeVar("_T")


class BeyondTheCpu(Blocked):
    """ONNX Runtime cannot run a model, whatever its inputs are."""


class InputsRefused(Blocked):
    """ONNX Runtime has loaded a model, and fails on these inputs."""


def unusable(
    label: str,
    reason: str,
    log: tuple[str, ...] = (),
    remedy: str | None = None,
    kind: type[Blocked] = Blocked,
) -> Blocked:
    message = f"The reference {quote(label)} cannot be used.\n{reason.strip().removesuffix('.')}."
    return kind(RULES["reference-unusable"].finding(message, log=log, remedy=remedy))


def reason_of(blocked: Blocked) -> str:
    """Return why a reference is `unusable`."""
    return blocked.finding.message.partition("\n")[2].removesuffix(".") or blocked.finding.headline


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Blame what goes wrong in the block on the reference, and not on the engine."""
    try:
        yield
    except Blocked as blocked:
        cause = blocked.finding
        kind = BeyondTheCpu if cause.rule == "worker-crashed" else Blocked
        raise unusable(label, f"{cause.rule}: {cause.headline}", cause.log, kind=kind) from None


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
        self._session, self._tensors = session, tuple(tensors)

    def outputs(self, inputs: Arrays, *, keep: bool = True) -> Expected:
        """Return the exact outputs. Unless they are to `keep`, the cache is left out."""
        return self._get(inputs, None) if keep else self._compute(inputs, None, {})

    def envelopes(self, inputs: Arrays, precision: Precision, quick: bool) -> Envelopes | None:
        """Return the envelopes. `quick` ones are narrower, so they can only clear an output."""
        return self._get(inputs, replace(self._rounding(precision), quick=quick)).envelopes

    def envelopes_of(
        self, outputs: Arrays, inputs: Arrays, precision: Precision, quick: bool
    ) -> Envelopes | None:
        """Return the envelopes around an engine's `outputs`, or None if the model cannot be run."""
        with contextlib.suppress(Blocked):
            if measured := self.envelopes(inputs, precision, quick):
                return carried_over(measured, self.outputs(inputs).outputs, outputs)
        return None

    def uses(self) -> dict[str, Use]:
        """Return what the model does with each input."""
        uses = self._ask(protocol.Trace(self.path), protocol.Traced, "reading the graph").uses
        calibrated = {name: 127 * scale for name, scale in self.scales().items() if name in uses}
        return uses | {name: replace(uses[name], reach=most) for name, most in calibrated.items()}

    def scales(self) -> dict[str, float]:
        """Return those of the build's calibration cache, by tensor."""
        cache = Path(self._session.model.build.calibration_cache or "")
        return read_scales(cache) if cache.is_file() else {}

    def key(self) -> tuple[object, ...]:
        """Return all that the model's answers depend on, but for its inputs."""
        files = self._session.once(("digest", self.path), self._digest)
        return files, runtime_version(), self._tensors

    def _rounding(self, precision: Precision) -> Rounding:
        # Some of full TensorRT's TF32 kernels truncate. None of TensorRT-RTX's has been seen to.
        found = self._session.known_environment
        truncating = precision == "FP32" and not (
            found and found.device and found.library and found.library.rtx
        )
        scales = self.scales() if precision == "INT8" else {}
        coarser = PRECISIONS.index(precision) > PRECISIONS.index("BF16")
        return Rounding(precision, truncating, scales, coarser and self._has_bfloat())

    def _has_bfloat(self) -> bool:
        session = self._session
        at_the_edge = any(tensor.dtype == "BF16" for tensor in session.bindings().tensors)
        graph = session.graph() if session.model.is_from_onnx else None
        inside = graph and any(each.data_type == _BFLOAT16 for each in graph.constants)
        return bool(at_the_edge or inside or session.model.build.flags.get("BF16"))

    def _get(self, inputs: Arrays, rounding: Rounding | None) -> Expected:
        outputs = self._session.settings.outputs if rounding else {}
        settings = {name: each for name, each in outputs.items() if each.detections is not None}
        key = repr((self.key(), METHOD, digest(inputs), rounding, settings))
        return reference_cache.find(key) or reference_cache.keep(
            key, self._compute(inputs, rounding, settings)
        )

    def _compute(
        self, inputs: Arrays, rounding: Rounding | None, settings: dict[str, OutputSettings]
    ) -> Expected:
        request = protocol.Refer(self.path, self._tensors, pack(inputs), rounding, settings)
        doing = "measuring envelopes" if rounding else "running ONNX Runtime"
        return Expected.of(unpack(self._ask(request, protocol.Referred, doing).expected))

    def _ask(self, request: protocol.CpuWork, kind: type[_T], doing: str) -> _T:
        self.key()  # This requires a whole file.
        with blaming(self.label):
            reply = self._session.cpu.ask(request, kind, doing, SECONDS)
        if not isinstance(reply, Failure):
            return reply
        if reply.kind == "options":
            raise InputError(reply.summary)
        if reply.kind == "unsupported":
            raise unusable(self.label, reply.summary, kind=BeyondTheCpu)
        if reply.kind == "internal" and not getattr(request, "rounding", None):
            raise Blocked(judge_failure(reply, f"While {doing}."))
        if reply.remedy or isinstance(request, protocol.Trace):
            raise unusable(self.label, reply.summary, remedy=reply.remedy)
        remedy = "If the model needs other values, set `inputs` or `samples`."
        raise unusable(self.label, reply.summary, remedy=remedy, kind=InputsRefused)

    def _digest(self) -> list[str]:
        require_whole(self.path, self.label)
        return [file_digest(path) for path in (self.path, *weight_files(self.path))]


def own_model(session: ModelSession) -> OnnxModel | None:
    """Return the ONNX model that the engine is made from, if that is known."""
    path = session.own_onnx()
    return OnnxModel(session, path, session.project.label(path)) if path else None


def model_to_measure(session: ModelSession) -> OnnxModel | None:
    """Return the model that inputs are chosen for and envelopes are measured on, if any."""
    path = session.reference_onnx() or session.own_onnx()
    return OnnxModel(session, path, session.project.label(path)) if path else None
