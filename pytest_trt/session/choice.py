"""Choose a model's inputs: read its graph, and try the candidates in ONNX Runtime."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.facts.text import quote
from pytest_trt.facts.values import Choice
from pytest_trt.files.arrays import Arrays, digest, portable
from pytest_trt.files.cache import BlobCache
from pytest_trt.files.cache import digest as digest_of_bytes
from pytest_trt.inputs.candidates import candidates
from pytest_trt.inputs.search import METHOD, Picks, search
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.dtypes import INTEGERS, numpy_dtype
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed, FeedSources
from pytest_trt.session.onnx_model import (
    BeyondTheCpu,
    InputsRefused,
    OnnxModel,
    model_to_measure,
    own_model,
    reason_of,
)


def choose(session: ModelSession) -> Choice:
    """Return values that exercise the model, or none if it has no ONNX model that can be run."""
    if (model := model_to_measure(session)) is None:
        return Choice()
    trials = sorted(_trials(session, model), key=lambda trial: trial.elements)
    open_names = {f.name for each in trials for f in each.safe.facts if f.origin == "generated"}
    if not open_names:
        return Choice()
    try:
        choice = _cached(session, model, trials, open_names)
    except Blocked as blocked:
        if blocked.finding.rule != "reference-unusable":  # `reference` reports that.
            raise
        return Choice()
    _require_own_model_runs(session, model, trials[0], choice)
    return choice


def _cached(
    session: ModelSession, model: OnnxModel, trials: list[_Trial], open_names: set[str]
) -> Choice:
    bindings, declared = session.bindings(), session.settings.outputs
    non_finite = [name for name, each in declared.items() if each.non_finite]
    asked = bindings.contract, non_finite, [trial.given for trial in trials], sorted(open_names)
    cache = BlobCache("inputs", limit=16 << 20, entry_limit=1 << 20)
    key = digest_of_bytes(repr((model.key(), model.scales(), METHOD, asked)).encode())
    if stored := cache.find(key):
        return msgspec.json.decode(stored, type=Choice)
    uses, choice = model.uses(), Choice()
    wanted = {n: each for n, each in candidates(bindings, uses).items() if n in open_names}
    with contextlib.suppress(BeyondTheCpu):
        choice = search(wanted, uses, trials, non_finite) if wanted else choice
        cache.keep(key, choice.to_json().encode())
        cache.trim()
    return choice


def _trials(session: ModelSession, model: OnnxModel) -> Iterator[_Trial]:
    """Yield the requests that are compared with the reference, and each profile's smallest."""
    contract, reference = session.bindings().contract, session.reference()
    points = {"min", *(reference.points if reference else POINTS)}
    seen = []
    for profile in range(contract.profile_count):
        for shapes in (contract.request_at(profile, p) for p in POINTS if p in points):
            try:
                session.require_room(profile, shapes)
            except Blocked:  # The check that needs this request says so.
                continue
            if shapes not in seen:
                seen.append(shapes)
                yield _Trial(model, FeedSources.at(session, profile, shapes))


@dataclass(frozen=True)
class _Trial:
    model: OnnxModel
    sources: FeedSources

    @cached_property
    def safe(self) -> Feed:
        return self.feed({})

    @property
    def elements(self) -> int:
        return sum(math.prod(array.shape) for array in self.safe.arrays.values())

    @property
    def given(self) -> str:
        """A hash of the inputs that the user has supplied."""
        safe = self.safe
        return digest({f.name: safe.arrays[f.name] for f in safe.facts if f.origin != "generated"})

    def feed(self, picks: Picks) -> Feed:
        return self.sources.feed({name: values for name, values in picks.items() if values})

    def __call__(self, picks: Picks) -> Arrays | None:
        """Return the outputs in the engine's types, where FP16 may overflow."""
        keep = not any(values and values.other for values in picks.values())
        try:
            outputs = self.model.outputs(self.feed(picks).arrays, keep=keep).outputs
        except InputsRefused:
            return None
        types = {t.name: t.dtype for t in self.sources.bindings.outputs if t.dtype not in INTEGERS}
        with np.errstate(over="ignore"):
            return {
                name: portable(array.astype(numpy_dtype(types[name]))) if name in types else array
                for name, array in outputs.items()
            }


def _require_own_model_runs(
    session: ModelSession, reference: OnnxModel, trial: _Trial, choice: Choice
) -> None:
    """An index that only the reference has room for must not reach the GPU."""
    own = own_model(session)
    if own is None or own.path == reference.path or not choice.values or not trial(choice.values):
        return
    feed = trial.feed(choice.values)
    try:
        own.outputs(feed.arrays)
    except InputsRefused as refused:
        message = (
            f"{quote(own.label)} fails on inputs that {quote(reference.label)} takes.\n"
            f"{reason_of(refused)}.\nIn {feed}."
        )
        raise Blocked(
            RULES["reference-mismatch"].finding(message, remedy="Fix the export.")
        ) from None
    except Blocked:  # Whoever needs that model on the CPU says why it cannot be had.
        return
