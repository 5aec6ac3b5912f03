"""Inputs that prove too little for a comparison of answers."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote, toml_string
from pytest_trt.inputs.safe import ALL_ONES
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed

_RULE = RULES["inputs-unverified"]


def all_ones(session: ModelSession, feed: Feed) -> list[str]:
    """Return the inputs that have nothing but the safe value of their type."""
    generated = (given.name for given in feed.facts if given.origin == "generated")
    return [name for name in generated if session.bindings().tensor(name).dtype in ALL_ONES]


def unproven(session: ModelSession, feed: Feed) -> Iterator[Finding]:
    """Yield the inputs of ours that a model could misread, and still give the right answers."""
    if ones := all_ones(session, feed):
        message = f"The answers were compared only where {names(ones)} is all 1."
        yield _RULE.finding(message, remedy=_remedy_for_ones(session, ones))
    chosen = {given.name: given.values for given in feed.facts if given.values}
    choice = session.choice() if chosen else None
    for name in (name for name in chosen if choice and name in choice.ignored):
        message = f"The ONNX model takes {quote(name)}, and computes no output from it."
        yield RULES["input-ignored"].finding(message, tensor=name)
    for name in (name for name in chosen if choice and name in choice.idle):
        yield _RULE.finding(
            f"Other values of {quote(name)} change no expected output.\nIt got {chosen[name]}.",
            tensor=name,
            remedy="If the model should depend on it, check the export, or give it `samples`.",
        )


def no_second_set(session: ModelSession, feed: Feed) -> Finding:
    ones = all_ones(session, feed)
    return _RULE.finding(
        "The engine ran on only one set of values, so an answer that is left over would not show.",
        remedy=_remedy_for_ones(session, ones) if ones else "Add a sample with other values.",
    )


def _remedy_for_ones(session: ModelSession, ones: list[str]) -> str:
    if all(name in session.choice().values for name in ones):
        return "Record the golden files again with --trt-update, which chooses better values."
    example = f"inputs.{toml_string(ones[0])} = {{ min = 0, max = 99 }}"
    remedy = f"Give the model `samples`, or a range for each, as in {example}."
    if session.own_onnx() or session.reference_onnx():
        return remedy
    return f"{remedy}\nOr name the engine's ONNX model with `onnx`, and values are chosen from it."
