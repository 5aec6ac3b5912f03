"""With no GPU, a check still does what comes before its first run, so that wrong settings fail."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import final

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.bindings import BindingReport, Layout, TensorBinding
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Shapes, Snapshot, TensorContract
from pytest_trt.facts.values import Choice
from pytest_trt.rules.failures.run import judge_settings
from pytest_trt.session import ModelSession

# No GPU's memory limits a request here, and its inputs are made only to be looked at.
MAX_ELEMENTS = 1 << 26


@final
class DrySession(ModelSession):
    """A session with the bindings of the ONNX model or of the stored snapshot, and no engine."""

    def __init__(self, origin: ModelSession, bindings: BindingReport, answers: bool) -> None:
        super().__init__(origin.model, origin.options, origin.peers, origin.at_ref)
        self._origin, self._bindings, self.cpu = origin, bindings, origin.cpu
        self._answers = answers

    def bindings(self) -> BindingReport:
        return self._bindings

    def choice(self) -> Choice:
        return super().choice() if self._answers else Choice()

    def require_room(self, profile: int, shapes: Shapes) -> None:
        inputs = (tensor for tensor in self._bindings.inputs if not tensor.is_shape_tensor)
        if sum(math.prod(shapes[tensor.name]) for tensor in inputs) > MAX_ELEMENTS:
            self._origin.loaded()  # This raises, for lack of a GPU.


def dry_run(
    session: ModelSession, prepare: Callable[[ModelSession], object] = lambda dry: None
) -> None:
    """With no GPU, judge the names in the settings, and call `prepare`, which raises for more."""
    if (dry := without_gpu(session)) is None:
        return
    if finding := judge_settings(dry.bindings().contract, session.settings):
        raise Blocked(finding)
    try:
        prepare(dry)
    except Blocked as blocked:
        if blocked.finding.rule != "hook-failed":  # A hook may need the GPU, or its machine.
            raise


def without_gpu(session: ModelSession, *, answers: bool = False) -> DrySession | None:
    """Return a dry session, if the GPU is optional and missing, and the bindings are known.

    Choosing inputs takes runs of the model. So it has safe ones, unless it is to compare `answers`.
    """
    if not session.lacks_gpu_for(session.loaded):
        return None

    def make() -> DrySession | None:
        bindings = _known_bindings(session)
        return None if bindings is None else DrySession(session, bindings, answers)

    return session.once(("with no GPU", answers), make)


def _known_bindings(session: ModelSession) -> BindingReport | None:
    with contextlib.suppress(Blocked):
        return session.bindings()
    # An update is about to replace the snapshot.
    is_old = session.options.update and not session.model.manifest
    stored = None if is_old else session.snapshot_in_place()
    if stored is None or any(tensor.dtype == UNKNOWN for tensor in stored.inputs.values()):
        return None
    tensors = tuple(_binding(stored, index, each) for index, each in enumerate(stored.tensors))
    return BindingReport(session.name, 0, tensors, profile_count=stored.profile_count)


def _binding(stored: Snapshot, index: int, tensor: TensorContract) -> TensorBinding:
    profiles = range(stored.profile_count)
    return TensorBinding(
        index=index,
        name=tensor.name,
        mode=tensor.mode,
        dtype=tensor.dtype,
        shape=tensor.shape,
        location=tensor.location,
        is_shape_tensor=tensor.shape_tensor,
        format=tensor.format_in(0),
        vectorized_dim=UNKNOWN,
        components_per_element=UNKNOWN,
        layouts=tuple(Layout(tensor.format_in(profile), UNKNOWN, UNKNOWN) for profile in profiles),
        profiles=tuple(map(tensor.range, profiles)),
        aliased_input=tensor.aliases,
    )
