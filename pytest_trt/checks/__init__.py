"""What a check is, and the built-in ones in the order in which they run."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pytest_trt.checks import run
from pytest_trt.checks.bindings import triton
from pytest_trt.facts.events import Event
from pytest_trt.facts.findings import Rule
from pytest_trt.session import ModelSession
from pytest_trt.settings.project import Target


@dataclass(frozen=True)
class Check:
    """One pytest item for each selected file that it `applies` to. `run` takes the file's session.

    With `cases`, each is an item `name[case]`, and `run` takes the case too. `applies` and `cases`
    are called during collection. They must not need a GPU, or ids would differ between machines.
    """

    name: str
    run: Callable[..., Iterable[Event]]
    rules: Sequence[Rule] = ()
    applies: Callable[[ModelSession], object] = lambda session: True
    cases: Callable[[ModelSession], Iterable[object]] | None = None


def _check(
    module: str,
    applies: Callable[[ModelSession], object] = lambda session: True,
    cases: Callable[[ModelSession], Iterable[object]] | None = None,
) -> Check:
    """Return the check of a module. It is imported late, since many need NumPy."""

    def check(*arguments: object) -> Iterable[Event]:
        yield from importlib.import_module(f"{__name__}.{module}").check(*arguments)

    return Check(module.rpartition(".")[2], check, (), applies, cases)


BUILT_IN = (
    _check("file"),
    _check("build", lambda s: s.model.source == "onnx"),
    _check("load"),
    _check("wrapper", lambda s: s.model.wrapped),
    _check("bindings.contract"),
    _check("bindings.accepts", lambda s: s.settings.accepts),
    _check("bindings.target", lambda s: s.settings.target != Target()),
    _check("bindings.triton", triton.applies),
    _check("bindings.deepstream", lambda s: s.settings.deepstream is not None),
    _check("tactics", lambda s: s.settings.tactics),
    _check("run", cases=run.cases),
    _check("outputs.reference", lambda s: s.settings.reference),
    _check("outputs.batch", lambda s: s.settings.batch_consistency),
    _check("outputs.repeat", lambda s: s.settings.repeatability),
    _check("outputs.guard", lambda s: s.settings.guard_bytes),
    _check("outputs.sweep", lambda s: s.settings.sweep or s.options.shapes is not None),
    _check("outputs.serving", cases=lambda s: s.settings.serving.modes()),
    _check("budget", cases=lambda s: s.settings.budget.checks()),
)
