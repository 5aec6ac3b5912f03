"""`chain`: a pipeline's models run one after another, each on what the earlier ones gave."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence

from msgspec.structs import replace

from pytest_trt.checks.pipeline import PipelineFiles, distinct, working_on
from pytest_trt.checks.pipeline.feeding import feed_with, linked_shapes
from pytest_trt.checks.pipeline.links import judge_pipeline
from pytest_trt.facts.events import Event, Events, Note, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.pipelines import Pipeline, PipelineLink
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.text import named_dims, names, quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.contract.link_names import resolve
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor, WrongResult

LOOP_STEPS = 3


def check(subject: PipelineFiles) -> Events:
    if absent := [model for model, files in subject.files.items() if not files]:
        yield Skipped(f"running the chain needs {names(absent)} to be selected too")
        return
    # Each version of a model runs at least once.
    served = {model: subject.to_run(model) for model in subject.files}
    if elsewhere := [model for model, files in served.items() if not files]:
        yield Skipped(f"this runner's GPU is not used for any target of {names(elsewhere)}")
        return
    turns = (
        {model: files[turn % len(files)] for model, files in served.items()}
        for turn in range(max(map(len, served.values())))
    )
    yield from distinct(event for turn in turns for event in _run_through(subject.pipeline, turn))


def _run_through(pipeline: Pipeline, sessions: Mapping[str, ModelSession]) -> Events:
    contracts = {}
    for model, session in sessions.items():
        with working_on(session):
            contracts[model] = ModelExecutor(session).require_runnable()
    judged = judge_pipeline(pipeline, contracts)
    if broken := [e for e in judged if isinstance(e, Finding) and e.level == "error"]:
        raise Blocked(*broken)
    pairs = resolve(pipeline.parsed(), contracts)[0]
    # Each model has its turn at the GPU once, so that they need not fit there together.
    starts: dict[Point, dict[str, Arrays]] = {"min": {}, "opt": {}}
    for model, session in sessions.items():
        into = [pair for pair in pairs if pair.consumer == model]
        with working_on(session):
            for point, outputs in starts.items():
                if (result := (yield from _run(session, into, outputs, point))) is None:
                    return
                outputs[model] = result
    yield Note(f"ran {names(sessions)}, from the min and the opt shapes")


def _run(
    session: ModelSession,
    links: Sequence[PipelineLink],
    outputs: Mapping[str, Arrays],
    point: Point,
) -> Generator[Event, None, Arrays | None]:
    """Run a model on the earlier ones' `outputs`, and then on its own. Return its first outputs."""
    executor, results = ModelExecutor(session, session.settings.kernels), list[Arrays]()
    linked = {x.input: outputs[x.producer][x.output] for x in links if x.producer in outputs}
    loop = [link for link in links if link.producer == session.name]
    for step in range(LOOP_STEPS if loop else 1):
        given = linked_shapes(session, linked)
        if not session.bindings().contract.profiles_accepting(given):
            if step > (point == "min"):  # `links` says how many steps fit, which is 2 or more.
                break
            message = f"{quote(session.name)} is given {named_dims(given)}, which no profile takes."
            yield RULES["link-broken"].finding(message, witness=given)
            return None
        if (feed := feed_with(executor, linked, point)) is None:
            yield RULES["pipeline-unverified"].finding(
                f"No other inputs of {quote(session.name)} were found to suit {named_dims(given)}.",
                remedy="Link its other inputs too, or widen their profile so that they suit it.",
                witness=given,
            )
            return None
        try:
            results.append(feed.run(executor))
        except WrongResult as wrong:
            raise Blocked(*(_in_chain(finding, linked) for finding in wrong.findings)) from None
        linked |= {link.input: results[-1][link.output] for link in loop}
    return results[0]


def _in_chain(finding: Finding, linked: Arrays) -> Finding:
    if not linked:
        return finding
    remedy = "Make the models before it give shapes that suit each other."
    return replace(
        finding,
        message=f"{finding.message}\nThe pipeline supplied {names(linked)}.",
        remedy=remedy if finding.rule == "not-ready" else finding.remedy,
    )
