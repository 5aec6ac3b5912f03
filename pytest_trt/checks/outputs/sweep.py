"""`sweep`: the engine runs at seeded shapes between each profile's min and max."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from pytest_trt.checks.outputs.expected import ReferenceModel
from pytest_trt.checks.outputs.shape_space import Picked, ShapeSpace, shrink
from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.base import InputError
from pytest_trt.facts.events import Event, Events, Note, NotVerified, Skipped
from pytest_trt.facts.expectations import Sweep
from pytest_trt.facts.findings import Blocked, Finding, GapRule
from pytest_trt.facts.snapshot import Shapes, Snapshot
from pytest_trt.facts.text import count, named_dims, trtexec_shape
from pytest_trt.rules.table import RULES
from pytest_trt.selection.sources import selector_of
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_of
from pytest_trt.session.onnx_model import BeyondTheCpu
from pytest_trt.settings.command import loading_words
from pytest_trt.settings.options import absolute

MAX_SHRINK_RUNS = 100


def check(session: ModelSession) -> Events:
    dry_run(session, _plan_shapes)
    return sweep(session, session.options.shapes, partial(_command, session))


def sweep(session: ModelSession, only: Shapes | None, replay: Callable[[Shapes], str]) -> Events:
    """Sweep, or run `only` one request. `replay` says how to run one shape again."""

    def run(executor: ModelExecutor) -> Events:
        with contextlib.ExitStack() as stack:
            reference, model = session.reference(), None
            if reference and selector_of(absolute(session.project.root, reference.path)):
                model = ReferenceModel(executor, reference.path)
                stack.callback(model.close)
            sweeper = _Sweeper(executor, model, replay)
            yield from sweeper.draw() if only is None else sweeper.only(only)

    return on_all_kernels(session, run)


def _settings(session: ModelSession) -> Sweep:
    given = session.settings.sweep
    return given if isinstance(given, Sweep) else Sweep() if given is True else Sweep(given)


def _profiles_for(contract: Snapshot, shapes: Shapes) -> list[int]:
    if not (profiles := contract.profiles_accepting(shapes)):
        refusal = contract.refusal(shapes, 0)
        raise InputError(f"The shape cannot be replayed: {refusal and refusal[1]}.")
    return profiles


def _plan_shapes(session: ModelSession) -> None:
    contract = session.bindings().contract
    if session.options.shapes is not None:
        _profiles_for(contract, session.options.shapes)
        return
    for profile in range(contract.profile_count):
        ShapeSpace(contract, profile, _settings(session).multiple_of, lambda shapes: True)


def _command(session: ModelSession, shapes: Shapes) -> str:
    model, options = session.model, session.options
    inside = model.path.is_relative_to(options.start)
    path = model.path.relative_to(options.start) if inside else model.path
    words = ["pytest", f"--trt-{model.source}={model.whole}={path}{model.fragment}"]
    words += loading_words(options)
    listed = ",".join(trtexec_shape(name, sizes) for name, sizes in shapes.items())
    words += ["--trt-only", "-k", "sweep", f"--trt-shapes={listed}"]
    return f"Replay it with: {shlex.join(words)}"


def _is_fault(finding: Finding) -> bool:
    return finding.rule != "reference-unusable" and not isinstance(RULES[finding.rule], GapRule)


@dataclass
class _Sweeper:
    executor: ModelExecutor
    reference: ReferenceModel | None
    replay: Callable[[Shapes], str]

    def draw(self) -> Events:
        session, total = self.executor.session, 0
        settings, contract = _settings(session), session.bindings().contract
        met: set[tuple[str, str | None]] = set()
        for profile in range(contract.profile_count):
            takes = partial(self.executor.takes, profile)
            space = ShapeSpace(contract, profile, settings.multiple_of, takes)
            for choice in space.draw(settings.shapes, settings.seed):
                total += 1
                found, gaps = self._try(profile, space.shapes(choice))
                yield from gaps
                if new := [f for f in found if (f.rule, f.tensor) not in met]:
                    met.update((finding.rule, finding.tensor) for finding in new)
                    yield from self._shrunk(profile, space, choice, new)
        if total:
            yield Note(f"{count(total, 'shape')}, seed {settings.seed}")
        else:
            yield Skipped("every input has one fixed shape", needless=True)

    def only(self, given: Shapes) -> Events:
        """Run one request in every profile that takes it. Other inputs have their opt shapes."""
        contract = self.executor.session.bindings().contract
        profiles = _profiles_for(contract, given)
        yield Note(named_dims(given))
        yield NotVerified("every shape but the one that was replayed")
        for profile in profiles:
            found, gaps = self._try(profile, contract.request_at(profile, "opt") | given)
            yield from (*gaps, *found)

    def _try(self, profile: int, shapes: Shapes) -> tuple[list[Finding], list[Event]]:
        """Return what is wrong at these shapes, and what could not be compared."""
        session, events = self.executor.session, list[Event]()
        try:
            events += self._run(feed_of(session, profile, shapes))
        except Blocked as blocked:
            if blocked is not session.fault:
                raise
            # The engine is not run again, so this shape stands as it is.
            raise Blocked(self._replayable(blocked.finding, shapes)) from None
        faults = [each for each in events if isinstance(each, Finding) and _is_fault(each)]
        others = [each for each in events if each not in faults]
        return [self._replayable(finding, shapes) for finding in faults], others

    def _run(self, feed: Feed) -> Events:
        settings = self.executor.session.settings
        outputs = yield from feed.attempt(self.executor, guard=settings.guard_bytes)
        try:
            yield from self.reference.compare(feed, outputs) if self.reference and outputs else ()
        except Blocked as blocked:
            if blocked.finding.rule != "reference-unusable":
                raise
            self.reference = None  # The sweep is still worth running.
            if settings.reference or not isinstance(blocked, BeyondTheCpu):
                yield blocked.finding
            yield NotVerified("the values, for lack of a reference")

    def _replayable(self, finding: Finding, shapes: Shapes) -> Finding:
        remedy = finding.remedy
        if finding.rule == "not-ready":
            remedy = "Fix the model. If callers only send certain sizes, set `multiple-of`."
        return replace(finding, remedy=f"{remedy}\n{self.replay(shapes)}", witness=shapes)

    def _shrunk(
        self, profile: int, space: ShapeSpace, choice: Picked, found: list[Finding]
    ) -> list[Finding]:
        tried, sought = {choice: found}, (found[0].rule, found[0].tensor)

        def fails(smaller: Picked) -> bool:
            if smaller not in tried and len(tried) <= MAX_SHRINK_RUNS:
                tried[smaller] = self._try(profile, space.shapes(smaller))[0]
            return any((f.rule, f.tensor) == sought for f in tried.get(smaller, ()))

        least = shrink(choice, fails)
        origin = f"The sweep met it at {named_dims(space.shapes(choice))}"
        if len(tried) > MAX_SHRINK_RUNS:
            origin += f", and stopped shrinking that after {MAX_SHRINK_RUNS} runs."
        else:
            origin += ", and found no smaller." if least == choice else ", and shrank that."
        return [*(replace(f, message=f"{f.message}\n{origin}") for f in tried[least]), *found]
