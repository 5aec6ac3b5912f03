"""Run one case, and record what became of each output."""

from __future__ import annotations

import numpy as np

from pytest_trt.facts.base import UNKNOWN, InputError, RunError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.captured import Failure, OutputFacts, Ran
from pytest_trt.facts.requests import Case
from pytest_trt.runtime import cuda, inputs
from pytest_trt.runtime.context import FILL, Context
from pytest_trt.runtime.dtypes import FOUR_BIT, INTEGERS, Array

SECOND_FILL = 0x55


def run_case(context: Context, report: BindingReport, case: Case) -> Ran:
    try:
        profile, arrays, facts = inputs.for_case(report, case)
    except InputError as error:
        return Ran(case.profile, (), failure=Failure("options", str(error)))
    readiness = None
    try:
        context.select_profile(profile)
        context.bind(arrays)
        readiness = context.readiness()
        if not readiness.is_ready:
            return Ran(profile, tuple(facts), readiness)
        outputs = context.execute()
        checked = [tensor for tensor in report.outputs if tensor.aliased_input is None]
        unwritten = {t.name: untouched(t, outputs[t.name], FILL) for t in checked}
        # An engine may well write -1 or 255. Only what keeps two different fills was not written.
        if any(mask.any() for mask in unwritten.values()):
            context.bind(arrays)  # An aliased output has changed its input.
            outputs = context.execute(fill=SECOND_FILL)
            for tensor in checked:
                first, second = (
                    unwritten[tensor.name],
                    untouched(tensor, outputs[tensor.name], SECOND_FILL),
                )
                unwritten[tensor.name] = second & (
                    first if first.shape == second.shape else first.any()
                )
    except RunError as error:
        failure = Failure("tensorrt", error.summary, error.log)
        return Ran(profile, tuple(facts), readiness, failure=failure, gpu_usable=cuda.is_usable())
    described = (describe(t, outputs[t.name], unwritten.get(t.name)) for t in report.outputs)
    return Ran(profile, tuple(facts), readiness, tuple(described))


def untouched(tensor: TensorBinding, array: Array, fill: int) -> Array:
    """Return which elements still consist of `fill`."""
    byte = fill & 0x0F if tensor.dtype in FOUR_BIT else fill
    pattern = int.from_bytes(bytes([byte]) * array.itemsize, "little")
    return np.asarray(array.view(f"u{array.itemsize}") == pattern)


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
