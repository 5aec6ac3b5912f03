"""What a check is, and the built-in ones in the order in which they run."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, final

from pytest_trt.checks import build, run
from pytest_trt.checks.bindings import triton
from pytest_trt.facts.events import Event, Events, Skipped
from pytest_trt.facts.findings import Rule
from pytest_trt.session import ModelSession
from pytest_trt.settings.project import Target

SubjectKind = Literal["file", "pipeline", "project"]


@final
@dataclass(frozen=True)
class Check:
    """One pytest item for each selected file that it `applies` to. `run` takes the file's session.

    With `cases`, each is an item `name[case]`, and `run` takes the case too. `applies` and `cases`
    are called during collection. They must not need a GPU, or ids would differ between machines.

    A `required` check fails when something stops it, even if that cause is waived or lowered.
    Unless it is `reusable`, `--trt-reuse` never answers its runs from the store. A built-in check
    can have another `subject`, which it is given in place of a session.
    """

    name: str
    run: Callable[..., Iterable[Event]]
    rules: Sequence[Rule] = ()
    applies: Callable[[Any], object] = lambda session: True
    cases: Callable[[Any], Iterable[object]] | None = None
    _: KW_ONLY
    required: bool = False
    reusable: bool = True
    subject: SubjectKind = "file"


def of_served_files(check: Check) -> Check:
    """Return the check without what Triton would not load: no plan, or one for another GPU."""

    def run(session: ModelSession, *case: object) -> Events:
        session.run_command()
        if reason := triton.for_another_gpu(session):
            yield Skipped(reason)
        else:
            yield from build.unless_it_failed(session, check.run(session, *case))

    return replace(check, run=run, applies=lambda s: not s.model.absent and check.applies(s))


def _in(module: str, **keywords: Any) -> Check:
    """Return the check of a module. That is imported late, since many need NumPy."""

    def check(*arguments: object) -> Events:
        yield from importlib.import_module(f"{__name__}.{module}").check(*arguments)

    return Check(module.rpartition(".")[2], check, **keywords)


def _check(
    module: str, applies: Callable[[ModelSession], object] = lambda s: True, **keywords: Any
) -> Check:
    return of_served_files(_in(module, applies=applies, **keywords))


def _has_reference(session: ModelSession) -> object:
    """A command tells its ONNX model only when it runs."""
    asked = session.settings.reference
    return asked or session.reference() or (session.model.command and asked is None)


CONTRACT = _check("bindings.contract", required=True)
RUN = _check("run", cases=run.cases)
LINKS = _in("pipeline.links", subject="pipeline")
# An engine file runs once. Only these checks are repeated for each of its targets.
BY_TARGET = ("contract", "target", "triton")

BUILT_IN = (
    replace(_in("command", applies=lambda s: s.model.command), name="build"),
    _in("file", applies=lambda s: not s.model.absent),
    _check("build", lambda s: s.model.source == "onnx"),
    _check("load"),
    _check("wrapper", lambda s: s.model.wrapped),
    _check("bindings.callers", lambda s: s.settings.callers),  # Before an update of the snapshot.
    CONTRACT,
    _check("bindings.accepts", lambda s: s.settings.accepts),
    _check("bindings.target", lambda s: s.model.target != Target()),
    _check("bindings.triton", triton.applies),
    Check("triton", triton.check_absent, applies=lambda s: s.model.absent, required=True),
    _check("bindings.deepstream", lambda s: s.settings.deepstream is not None),
    _check("tactics", lambda s: s.settings.tactics),
    RUN,
    _check("outputs.source", lambda s: s.settings.source),
    _check("outputs.reference", _has_reference),
    _check("outputs.dataset", lambda s: s.settings.dataset, reusable=False),
    _check("outputs.batch", lambda s: s.settings.batch_consistency),
    _check("outputs.repeat", lambda s: s.settings.repeatability),
    _check("outputs.guard", lambda s: s.settings.guard_bytes),
    _check("outputs.sweep", lambda s: s.settings.sweep or s.options.shapes is not None),
    # These two compare with what they measure themselves.
    _check("outputs.serving", cases=lambda s: s.settings.serving.modes(), reusable=False),
    _check("budget", cases=lambda s: s.settings.budget.checks(), reusable=False),
    LINKS,
    _in("pipeline.chain", subject="pipeline"),
)
