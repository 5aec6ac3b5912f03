"""`serving`: in each mode that production uses, the engine answers as in a plain run."""

from __future__ import annotations

from functools import partial
from typing import Literal

from pytest_trt.checks.bindings import triton
from pytest_trt.checks.outputs import reference
from pytest_trt.checks.outputs.comparison import Comparison, compared_with_evidence, standard
from pytest_trt.checks.outputs.expected import envelopes_around
from pytest_trt.checks.outputs.input_gaps import no_second_set
from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.costs import Measurement, amount, parse_share
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.expectations import MAX_CONTEXTS, Reference
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import ServingMode
from pytest_trt.facts.snapshot import DYNAMIC, Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.files.arrays import Expected
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import uncompared
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import feed_at, other_feed
from pytest_trt.worker.protocol import ServedRuns
from pytest_trt.worker.wire import pack, unpack

_HOW = {
    "cuda-graph": "replayed from a CUDA graph",
    "contexts": "run beside other contexts",
    "weight-streaming": "its weights are streamed",
}


def check(session: ModelSession, mode: ServingMode | Literal["refit"]) -> Events:
    if mode == "refit":
        weights, label = session.refit_path(), session.settings.serving.refit
        assert weights is not None
        assert label is not None
        # Every check has the refitted engine. This one shows that it has taken the weights.
        if not weights.is_file():
            message = f"{quote(label)} is not there."
            raise Blocked(RULES["refit-failed"].finding(message, remedy="Correct serving.refit."))
        return reference.against_model(session, Reference(label, ("opt",)))
    if mode == "cuda-graph":
        _require_fixed_outputs((without_gpu(session) or session).bindings().contract)
    contexts = contexts_of(session) if mode == "contexts" else 1
    return on_all_kernels(session, partial(_compare, mode, contexts))


def contexts_of(session: ModelSession) -> int:
    """Return how many contexts run at once: as the model's settings say, or as Triton has it."""
    wanted = session.settings.serving.contexts
    if not isinstance(wanted, bool):
        return wanted
    if server := triton.consumer(session):
        return min(server.document.config.instances_on_a_gpu, MAX_CONTEXTS)
    if wanted:
        message = "serving.contexts = true takes the count from a Triton config, and there is none."
        raise Blocked(RULES["usage-error"].finding(message, remedy="Give a number."))
    return 1


def _require_fixed_outputs(contract: Snapshot) -> None:
    for name, tensor in contract.outputs.items():
        for axis, size in enumerate(tensor.shape):
            if size == DYNAMIC and all(each.opt[axis] == DYNAMIC for each in tensor.profiles):
                message = (
                    f"The data decides the size of {quote(name)} on axis {axis}.\n"
                    "TensorRT has to wait for the GPU to learn it, which a CUDA graph cannot do."
                )
                raise Blocked(RULES["graph-capture-failed"].finding(message, tensor=name))


def _compare(mode: ServingMode, contexts: int, executor: ModelExecutor) -> Events:
    session = executor.session
    firsts = [feed_at(session, p, "opt") for p in range(session.bindings().profile_count)]
    feeds = [list(filter(None, (feed, other_feed(session, feed)))) for feed in firsts]
    if mode != "weight-streaming":
        yield from (no_second_set(session, each[0]) for each in feeds if len(each) < 2)
    plain = {}
    for profile, each in enumerate(feeds):
        for index, feed in enumerate(each):
            plain[profile, index] = yield from feed.attempt(executor)
    tolerance, share = standard(session), session.settings.serving.weight_streaming
    weights = parse_share(share) if share and mode == "weight-streaming" else None
    packed = tuple(tuple(pack(feed.arrays) for feed in each) for each in feeds)
    served = executor.serve(mode, packed, contexts, weights)
    for run in served.runs:
        feed, expected = feeds[run.profile][run.feed], plain[run.profile, run.feed]
        measure = partial(envelopes_around, session, feed, Expected(expected))
        against = f"a plain run, when {_HOW[mode]},"
        comparison = Comparison("serving-mismatch", against, feed, expected, tolerance, measure)
        outputs = {name: array for name, array in unpack(run.outputs).items() if name in expected}
        yield from compared_with_evidence(session, comparison, outputs)
    yield from map(NotVerified, uncompared(session.settings.outputs))
    yield from _describe(executor, mode, contexts, served)


def _describe(
    executor: ModelExecutor, mode: ServingMode, contexts: int, served: ServedRuns
) -> Events:
    session = executor.session
    what = count(contexts, "context") if mode == "contexts" else mode
    if served.weights:
        kept, total = (amount(size, "bytes") for size in served.weights)
        what = f"{kept} of {total} of streamable weights on the GPU"
    if served.copies > 1:
        yield RULES["profile-not-shared"].finding(
            f"{session.environment().library} gives a profile to one context at a time.\n"
            f"So each of the {contexts} contexts ran on its own copy of the engine."
        )
    if served.memory is not None and mode != "cuda-graph":
        kernels = f", {executor.kernels} kernels" if executor.kernels else ""
        method = "the fall in the GPU's free memory, without inputs and outputs"
        yield Measurement(
            session.model.id,
            f"device-memory, {what}{kernels}",
            served.memory,
            "bytes",
            method=method,
        )
    yield Note(f"the same answers with {what}")
