"""Run an engine once, and record what became of each output."""

from __future__ import annotations

import numpy as np

from pytest_trt.facts.base import UNKNOWN, RunError, UnsupportedError
from pytest_trt.facts.bindings import Resolved, TensorBinding
from pytest_trt.facts.captured import Failure, OutputFacts, Ran, specializes
from pytest_trt.facts.precision import LayerPrecisions
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.snapshot import Request
from pytest_trt.runtime import cuda
from pytest_trt.runtime.dtypes import FILL, INTEGERS, Array, untouched
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.output_shapes import resolve

SECOND_FILL = 0x55


class Runner:
    """Runs one engine for the checks. It makes the contexts that it is not given, one at a time."""

    def __init__(self, engine: Engine, context: Context | None = None) -> None:
        self.engine = engine
        self._given = context
        self._own: tuple[Kernels | None, Context] | None = None

    def context(self, kernels: Kernels | None = None) -> Context:
        if self._given is not None and kernels is None:
            return self._given
        if self._own is None or self._own[0] != kernels:
            self.close()
            self._own = kernels, self.engine.create_context_with(kernels)
        return self._own[1]

    def execute(
        self,
        profile: int,
        arrays: dict[str, Array],
        *,
        guard: bool = False,
        kernels: Kernels | None = None,
    ) -> tuple[Ran, dict[str, Array]]:
        """Return the facts of one run, but for its inputs, and the outputs."""
        report, readiness = self.engine.bindings, None
        try:
            has_two_kinds = specializes(self.engine.host.release.library, report)
            context = self.context(kernels if has_two_kinds else None)
            context.select_profile(profile)
            with context.guarding(guard):
                context.bind(arrays)
                readiness = context.readiness()
                if not readiness.is_ready:
                    return Ran(profile, (), readiness), {}
                outputs = context.execute()
                overruns = context.overruns() if guard else ()
                unwritten = self._unwritten(context, arrays, outputs)
        except RunError as error:
            failure = Failure.of(error)
            return Ran(profile, (), readiness, failure=failure, gpu_usable=cuda.is_usable()), {}
        described = (describe(t, outputs[t.name], unwritten.get(t.name)) for t in report.outputs)
        return Ran(profile, (), readiness, tuple(described), overruns=overruns), outputs

    def _unwritten(
        self, context: Context, arrays: dict[str, Array], outputs: dict[str, Array]
    ) -> dict[str, Array]:
        checked = [t for t in self.engine.bindings.outputs if t.aliased_input is None]
        masks = {t.name: untouched(t.dtype, outputs[t.name], FILL) for t in checked}
        # An engine may well write -1 or 255. Only what keeps two different fills was not written.
        if any(mask.any() for mask in masks.values()):
            context.bind(arrays)  # An aliased output has changed its input.
            again = context.execute(fill=SECOND_FILL)
            for tensor in checked:
                first = masks[tensor.name]
                second = untouched(tensor.dtype, again[tensor.name], SECOND_FILL)
                if first.shape == second.shape:
                    masks[tensor.name] = first & second
                else:
                    masks[tensor.name] = first & second.any()
        return masks

    def resolve(self, profile: int, request: Request) -> Resolved:
        """Return the outputs' shapes, if TensorRT can work them out. Nothing is enqueued."""
        context = self._own[1] if self._own else self.context()
        context.select_profile(profile)
        context.unbind()
        return resolve(self.engine.host, context.raw, self.engine.bindings, request)

    def precisions(self) -> LayerPrecisions:
        if not self.engine.host.release.shares_profiles:
            self.close()
        try:
            return self.engine.precisions()
        except UnsupportedError:
            return LayerPrecisions({}, None)

    def close(self) -> None:
        if self._own is not None:
            self._own[1].close()
            self._own = None


def describe(tensor: TensorBinding, array: Array, unwritten: Array | None) -> OutputFacts:
    written = np.True_ if unwritten is None else ~unwritten
    nan = bad = np.zeros((), bool)
    if tensor.dtype not in (*INTEGERS, "BOOL"):
        with np.errstate(invalid="ignore"):
            bad = np.asarray(~np.isfinite(array) & written)
            nan = np.isnan(array) & bad if bad.any() else nan
    return OutputFacts(
        name=tensor.name,
        shape=array.shape,
        unwritten=UNKNOWN if unwritten is None else int(np.count_nonzero(unwritten)),
        first_unwritten=None if unwritten is None else _first(unwritten),
        nan=int(np.count_nonzero(nan)),
        infinite=int(np.count_nonzero(bad)) - int(np.count_nonzero(nan)),
        first_not_finite=_first(bad),
        all_zero=not array.view(f"u{array.itemsize}").any(),
    )


def _first(mask: Array) -> tuple[int, ...] | None:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape))) if mask.any() else None
