"""The checks of a model against the programs that serve it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import pytest

from pytest_trt.capture import Capture
from pytest_trt.checks.contract import ContractCheck
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.checks.serving import consumers_of
from pytest_trt.consumers.source import ConfigError, Consumer, Verdict
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked, Finding, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.models import Model
from pytest_trt.rules.table import RULES

# The check that reported a finding first. A config serves several files, and has each fault once.
_REPORTED = pytest.StashKey[dict[tuple[str, str, str], str]]()


def consumer_steps(run: Run, capture: Capture) -> dict[str, Callable[[Result], None]]:
    return {
        name: partial(_check, run, capture, consumer, f"{capture.model.id}::{name}")
        for name, consumer in consumers_of(run, capture).items()
    }


def _check(run: Run, capture: Capture, consumer: Consumer, id: str, result: Result) -> None:
    model = capture.model
    reported = run.config.stash.setdefault(_REPORTED, {})

    def add(verdict: Verdict) -> None:
        result.gaps += verdict.gaps
        for finding in run.policy.apply(model.name, verdict.findings):
            key = model.name, finding.rule, finding.message
            if (first := reported.setdefault(key, id)) == id:
                result.findings.append(finding)
            elif has_error([finding]):
                result.skipped = f"{finding.rule}, reported by {first}"

    try:
        add(consumer.judge_alone())
    except (ConfigError, UsageError) as error:
        unusable = RULES["usage-error"].finding(str(error))
        result.skipped = unusable.headline
        add(Verdict([error.finding if isinstance(error, ConfigError) else unusable]))
        return
    if model.absent:
        result.skipped = result.skipped or "the model has no plan"
        return
    if consumer.name == "Triton":
        add(Verdict(list(_server_options(model))))
    engine = _engine(run, capture, result)
    try:
        add(consumer.judge(engine))
    except UsageError as error:  # A model with no config needs the extra only for an ensemble's.
        add(Verdict([RULES["usage-error"].finding(str(error))]))


def _engine(run: Run, capture: Capture, result: Result) -> Snapshot:
    """Return the engine's contract or, where the user allows for no GPU, the committed one."""
    try:
        engine = capture.bindings().contract
    except Blocked as blocked:
        if blocked.finding.rule != "gpu-missing" or run.config.option.trt_gpu != "optional":
            raise
        contract = ContractCheck(run, capture)
        try:
            stored = contract.stored()
        except Blocked:  # The `contract` check reports that.
            stored = None
        if stored is None:
            raise blocked from None
        label = run.label(contract.path)
        result.note = f"judged {label}"
        result.gaps.append(f"the engine itself: with no GPU, {label} was judged in its place")
        return stored
    result.note = f"judged the {capture.bindings().source}"
    return engine


def _server_options(model: Model) -> Iterator[Finding]:
    rule = RULES["triton-option-needed"]
    if model.allow_host_code or model.build.embeds_host_code:
        yield rule.finding(
            "If the plan embeds host code, Triton needs "
            "--backend-config=tensorrt,version-compatible=true."
        )
    if model.plugins:
        files = ";".join(plugin.name for plugin in model.plugins)
        yield rule.finding(
            f'Triton needs the plugins too: --backend-config=tensorrt,plugins="{files}".'
        )
