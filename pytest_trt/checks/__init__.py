"""What a check is, and the built-in ones in the order in which they run."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pytest_trt.checks import run, triton
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Event
from pytest_trt.facts.findings import Rule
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
    applies: Callable[[Session], object] = lambda session: True
    cases: Callable[[Session], Iterable[object]] | None = None


def _check(
    name: str,
    applies: Callable[[Session], object] = lambda session: True,
    cases: Callable[[Session], Iterable[object]] | None = None,
) -> Check:
    """Return the check of the module `name`. It is imported late, since many need NumPy."""

    def check(*arguments: object) -> Iterable[Event]:
        yield from importlib.import_module(f"{__name__}.{name}").check(*arguments)

    return Check(name, check, (), applies, cases)


BUILT_IN = (
    _check("file"),
    _check("build", lambda s: s.model.source == "onnx"),
    _check("load"),
    _check("wrapper", lambda s: s.model.wrapped),
    _check("contract"),
    _check("accepts", lambda s: s.settings.accepts),
    _check("target", lambda s: s.settings.target != Target()),
    _check("triton", triton.applies),
    _check("deepstream", lambda s: s.settings.deepstream is not None),
    _check("tactics", lambda s: s.settings.tactics),
    _check("run", cases=run.cases),
    _check("reference", lambda s: s.settings.reference),
    _check("batch", lambda s: s.settings.batch_consistency),
    _check("repeat", lambda s: s.settings.repeatability),
    _check("guard", lambda s: s.settings.guard_bytes),
    _check("sweep", lambda s: s.settings.sweep or s.options.shapes is not None),
    _check("serving", cases=lambda s: s.settings.serving.modes()),
    _check("budget", cases=lambda s: s.settings.budget.checks()),
)
