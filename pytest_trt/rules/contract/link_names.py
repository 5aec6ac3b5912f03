"""The pairs of tensors that a pipeline's links stand for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import PipelineLink
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import nearest, quote
from pytest_trt.rules.table import RULES


def resolve(
    links: Sequence[PipelineLink], contracts: Mapping[str, Snapshot]
) -> tuple[list[PipelineLink], list[Finding]]:
    """Return a link for each pair of tensors that exists, and a finding for each loose end."""
    outputs = {model: contract.outputs for model, contract in contracts.items()}
    inputs = {model: contract.inputs for model, contract in contracts.items()}
    pairs, findings = list[PipelineLink](), list[Finding]()

    def loose(link: PipelineLink, side: str, name: str) -> None:
        model = link.consumer if side == "input" else link.producer
        hint = nearest(name, (inputs if side == "input" else outputs)[model])
        message = f"{link}: {quote(model)} has no {side} {quote(name)}. {hint}"
        findings.append(
            RULES["link-broken"].finding(message, tensor=name, change=f"{link}: no {quote(name)}")
        )

    whole = []
    for link in links:
        each = _spelled_out(link, _matches(link.output, outputs[link.producer]))
        pairs += (pair for pair in each if pair.input in inputs[link.consumer])
        if not each:
            loose(link, "output", link.output)
        elif absent := [pair.input for pair in each if pair.input not in inputs[link.consumer]]:
            loose(link, "input", absent[0])
        else:
            whole.append(link)
    fed = {(pair.consumer, pair.input) for pair in pairs}
    for link in whole:
        each = _spelled_out(link, _matches(link.input, inputs[link.consumer]))
        if unfed := [pair.output for pair in each if (pair.consumer, pair.input) not in fed]:
            loose(link, "output", unfed[0])
    return list(dict.fromkeys(pairs)), findings


def _matches(pattern: str, names: Collection[str]) -> list[str]:
    """Return what `*` stands for in each name that fits."""
    expression = re.compile(re.escape(pattern).replace(r"\*", "(.*)"), re.DOTALL)
    return ["".join(match.groups()) for match in map(expression.fullmatch, names) if match]


def _spelled_out(link: PipelineLink, texts: Sequence[str]) -> list[PipelineLink]:
    return [
        PipelineLink(
            link.producer, link.output.replace("*", t), link.consumer, link.input.replace("*", t)
        )
        for t in texts
    ]
