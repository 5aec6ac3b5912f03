"""`build`: TensorRT builds the ONNX model with the model's flags, and its weights hold no NaN."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_trt.catalog import RELEASES, asked_for, listed, spelled
from pytest_trt.facts.events import Event, Events, Note, NotVerified, Skipped, Write
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import names
from pytest_trt.rules.failures import build
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.selection.destinations import judge_destination
from pytest_trt.session import ModelSession
from pytest_trt.session.targets import of_the_same_file


def check(session: ModelSession) -> Events:
    yield from judge_destination(session.model)
    yield from _save_not_applied(session)
    yield from judge_model(session)
    session.plan()  # Where only the graph was read, this says why nothing was built.


def judge_model(session: ModelSession) -> Events:
    """Judge an ONNX model and its flags, by its build or else by its graph."""
    line = session.model.line
    yield from _flags_not_applied(session)
    yield from map(RULES["trtexec-would-refuse"].finding, line.conflicts)
    if session.model.is_from_onnx or session.model.recorded:
        from pytest_trt.session.flags import judge_line  # An engine file has no flags.

        yield from judge_line(session, session.model.target)
    if session.model.fleet and not session.model.is_engine_file:
        from pytest_trt.checks.fleet import judge_precision

        yield from judge_precision(session)
    derived = session.derived()
    if session.model.source == "onnx" and not session.environment().device:
        yield from _judge_nodes(session, is_built=not derived)
    if derived:
        yield Note(f"read the {derived.bindings.source}")
        yield from build.judge_derived(derived)
        if derived.nan_weights is None:
            yield NotVerified(
                "whether the weights hold NaN: they are over 1 GiB, and were not read"
            )
        engine, nan = derived.bindings.contract, derived.nan_weights or ()
    elif plan := session.plan():
        built = plan.entry.built
        yield Note(f"{'found in the cache' if plan.cached else 'built'}; {built.config}")
        yield from build.judge_built(built)
        if built.not_applied:
            yield NotVerified(f"whether the model builds with {names(built.not_applied)}")
        engine, nan = built.bindings.contract, built.nan_weights
    elif session.model.is_from_onnx:  # A command has built it.
        engine, nan = session.bindings().contract, ()
    else:
        return
    yield from build.judge_weights(nan, session.settings.outputs)
    if session.model.is_from_onnx and (graph := session.graph()):
        yield from build.judge_batch_axes(graph, engine)
        by_python = session.model.recorded and session.model.recorded.by == "python"
        if line.options.profiles and not by_python:
            yield from build.judge_static_shapes(graph, engine)


def _judge_nodes(session: ModelSession, *, is_built: bool) -> Events:
    """With no GPU, tables tell what the target's own builder would."""
    from pytest_trt.session.nodes import judge_nodes

    target = session.model.target
    names_a_release = target.major not in (None, RTX_MAJOR)
    if names_a_release or not is_built:
        yield from judge_nodes(session, target)
    if not names_a_release or (version := asked_for(target.tensorrt or "")) in RELEASES:
        return
    if version < RELEASES[0] or target.major == 9:
        yield RULES["nodes-unverified"].finding(
            f"pytest-trt has no tables of what TensorRT {target.tensorrt} can build.",
            remedy='Name 8.5, 8.6, or 10.0 or later. Or set rules.nodes-unverified = "info".',
        )
    else:
        yield NotVerified(
            f"what TensorRT {spelled(version)} can build: it is newer than pytest-trt's tables, "
            f"and was judged as {spelled(listed(version))}"
        )


def unless_it_failed(session: ModelSession, events: Iterable[Event]) -> Events:
    """Pass on another check's events, but no file to write if the model's build has an error."""
    errors: list[Finding] = []
    for event in events:
        if not isinstance(event, Write):
            yield event
        elif errors := _errors(session):
            continue
        elif failed := next(filter(_has_failed, _other_targets(session)), None):
            yield Skipped(f"not updated, since the build of {failed.model.id} has an error")
        else:
            yield event
    if errors:
        raise Blocked(*errors)


def _other_targets(session: ModelSession) -> list[ModelSession]:
    return [peer for peer in of_the_same_file(session) if peer is not session]


def _has_failed(peer: ModelSession) -> bool:
    try:
        peer.run_command()
        return bool(_errors(peer))
    except Blocked as blocked:
        return blocked.finding.rule != "gpu-missing" and bool(errors_among(peer, blocked.findings))
    finally:
        peer.stop_worker()


def _errors(session: ModelSession) -> list[Finding]:
    return errors_among(session, judge_model(session)) if session.model.source == "onnx" else []


def errors_among(session: ModelSession, events: Iterable[Event]) -> list[Finding]:
    """Return the errors that the project has neither waived nor lowered."""
    found = [event for event in events if isinstance(event, Finding)]
    settings = session.project.settings
    decided = Policy(settings.rules, settings.waivers).apply(session.name, found)
    return [finding for finding, its in zip(found, decided, strict=True) if its.level == "error"]


def _flags_not_applied(session: ModelSession) -> Events:
    if flags := session.model.line.run_flags:
        message = f"Not applied, since they only affect trtexec's own run: {names(flags)}."
        yield RULES["flag-not-applied"].finding(message)


def _save_not_applied(session: ModelSession) -> Events:
    model, options = session.model, session.options
    if len(model.save_paths(options)) < len(model.destinations(options)):
        why = "it leads out of the repository" if options.save else "only --trt-save saves engines"
        remedy = "To save the engine, name a folder with --trt-save=DIR."
        yield RULES["flag-not-applied"].finding(
            f"--saveEngine is not applied: {why}.", remedy=remedy
        )
