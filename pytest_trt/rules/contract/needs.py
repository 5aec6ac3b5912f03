"""Judge an engine against what production is declared to need: `accepts` and `target`."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_trt.facts.captured import Environment, FileFacts, Loaded
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Request, Snapshot
from pytest_trt.facts.text import named_dims, names
from pytest_trt.facts.wrapped import Claims
from pytest_trt.rules.failures.load import same_release, version_parts
from pytest_trt.rules.table import RULES

# Orin and Thor. JetPack does not support hardware-compatible plans.
JETSON = ("8.7", "10.1", "11.0")


def judge_accepts(contract: Snapshot, requests: Sequence[Request]) -> list[Finding]:
    """Return a finding for each request that no single profile takes whole."""
    findings = []
    for request in requests:
        if contract.profiles_accepting(request):
            continue
        refusals = [contract.refusal(request, index) for index in range(contract.profile_count)]
        reasons = dict.fromkeys(refusal for refusal in refusals if refusal is not None)
        finding = RULES["shape-not-accepted"].finding(
            "\n".join(
                [f"No profile takes {named_dims(request)}.", *(f"{why}." for _, why in reasons)]
            ),
            tensor=next(iter(reasons))[0],
            witness={name: tuple(sizes) for name, sizes in request.items()},
            field="shape",
        )
        findings.append(finding)
    return findings


def cannot_run(contract: Snapshot, request: Request, log: Sequence[str]) -> Finding:
    """Return the finding for a request that is inside a profile, and does not fit the layers."""
    message = f"A profile takes {named_dims(request)}, but the model's layers cannot run it."
    remedy = "Pad such requests to a size that the model takes, and correct `accepts`."
    if free := [n for n, t in contract.inputs.items() if t.has_ranges and n not in request]:
        message += f"\nNo sizes of {names(free)} were found to suit it."
        remedy = f"Add the sizes of {names(free)} to the request. If it still fails: {remedy}"
    return RULES["shape-not-accepted"].finding(
        message,
        tensor=next(iter(request)),
        remedy=remedy,
        log=log,
        witness={name: tuple(sizes) for name, sizes in request.items()},
        field="shape",
    )


def judge_plan_version(target: str, file: FileFacts) -> Finding | None:
    """Judge a plan's header against the target's TensorRT."""
    if file.tensorrt is not None and same_release(file.tensorrt, target):
        return None
    return RULES["version-mismatch"].finding(
        f"This is {file}, and the target has {target}.",
        remedy=f"Rebuild it with version {target}. To show that a version-compatible plan loads "
        "there, check it on a runner with that version.",
    )


def judge_builder_version(target: str, environment: Environment) -> Finding | None:
    """Judge whether the TensorRT that built an ONNX model here stands for the target's."""
    if environment.library is not None and same_release(environment.library.version, target):
        return None
    return RULES["target-unverified"].finding(
        f"The model was built with {environment.library}, which does not show that "
        f"TensorRT {target} builds it."
    )


def judge_compute_capability(
    target: str, environment: Environment, loaded: Loaded, *, built_here: bool
) -> Finding | None:
    """Judge the target's GPU by an engine that has loaded on the runner's."""
    device, library = environment.device, environment.library
    if device is not None and device.compute_capability == target:
        return None
    here = f"The engine loads on {device}"
    level = loaded.hardware_compatibility
    # An RTX plan is compiled when it is loaded, and does not tell which GPUs it was built for.
    if built_here or (library is not None and library.rtx):
        message = f"{here}, which does not show that it runs on compute capability {target}."
        return RULES["target-unverified"].finding(message)
    if level != "AMPERE_PLUS" or version_parts(target) < (8,):
        return RULES["device-mismatch"].finding(
            f"{here} with hardware compatibility {level}, so it cannot load on {target}."
        )
    if target in JETSON:
        message = f"{here}, and its hardware compatibility does not cover a Jetson ({target})."
        return RULES["target-unverified"].finding(message)
    return None


def judge_claimed_gpu(target: str, claims: Claims) -> Finding | None:
    """Judge the target's GPU by what a wrapper says, which its own loader goes by."""
    if claims.allows_gpu(target):
        return None
    claimed = claims.compute_capability or "8.0 and later"
    message = f"The wrapper is for compute capability {claimed}, and the target has {target}."
    return RULES["device-mismatch"].finding(message)


def judge_stated_platform(target: str, stated: str, source: str) -> Finding | None:
    if stated == target:
        return None
    remedy = f"Build it on {target}."
    message = f"{source} that the plan is for {stated}, and the target is {target}."
    return RULES["device-mismatch"].finding(message, remedy=remedy)


def judge_platform(target: str, runner: str, *, portable: bool) -> Finding | None:
    """Judge the target's platform by an engine that has loaded on the runner's.

    It is `portable` if that leaves the question open, as for a model that is built anew there.
    """
    if portable and runner != target:
        message = f"The engine loads on {runner}, which does not show that it runs on {target}."
        return RULES["target-unverified"].finding(message)
    return judge_stated_platform(target, runner, "Loading it here shows")
