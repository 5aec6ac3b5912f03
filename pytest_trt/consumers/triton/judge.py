"""Judge an engine by a Triton config, in the order in which Triton meets the faults."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_trt.consumers.triton.bindings import match_names
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.config import Document
from pytest_trt.consumers.triton.entries import obstacle
from pytest_trt.consumers.triton.names import AFTER_LOADING
from pytest_trt.consumers.triton.requests import judge_requests
from pytest_trt.consumers.triton.settings import judge_completed
from pytest_trt.consumers.triton.tensors import judge_least_batch, judge_tensors
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding, has_error
from pytest_trt.facts.snapshot import Snapshot


def judge_engine(
    document: Document, engine: Snapshot, *, auto_complete: bool
) -> list[Finding | NotVerified]:
    """Return what Triton would refuse or, if nothing, what would go wrong after loading."""
    if document.config.is_for_another_backend:  # Which `judge_settings` reports.
        return []
    if obstacles := [found for tensor in engine.tensors if (found := obstacle(tensor))]:
        return [*obstacles]
    completion = Completion(document, engine, auto_complete=auto_complete)
    pairs, misnamed = match_names(completion)
    errors = [*completion.findings, *misnamed, *judge_tensors(completion, pairs)]
    errors += judge_completed(document, completion.config)
    return [*(errors or judge_least_batch(completion, pairs))] or [
        *judge_requests(completion, pairs)
    ]


def loads(events: Iterable[Finding | NotVerified]) -> bool:
    """Return whether Triton loads a model of which this was found."""
    return not has_error(
        e for e in events if isinstance(e, Finding) and e.rule not in AFTER_LOADING
    )
