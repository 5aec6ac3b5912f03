"""`target`: the engine suits the TensorRT, the GPU and the platform that production has."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.facts.events import Events, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.rules.contract import needs, runners
from pytest_trt.rules.failures.load import same_release
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.session import ModelSession
from pytest_trt.session.targets import runner_of


def check(session: ModelSession) -> Events:
    if session.is_for_another_runner():
        yield from _left_to_another(session)
        return
    for finding in filter(None, _judge(session)):
        allowed = finding.rule == "target-unverified" and _is_for_lack_of_a_gpu(session)
        yield Skipped(finding.headline) if allowed else finding


def _left_to_another(session: ModelSession) -> Events:
    """Judge what needs no GPU. One finding stands for all that the target's checks leave open."""
    try:
        yield from (f for f in _judge(session) if f and f.rule != "target-unverified")
    except Blocked as blocked:
        if blocked.finding.rule != "gpu-missing":
            raise
    yield runners.left_to_another(session.model.target, runner_of(session))


def _is_for_lack_of_a_gpu(session: ModelSession) -> bool:
    """Return whether the user allows for no GPU, and the target's builder needs one."""
    without = session.options.gpu_optional and not session.environment().device
    return without and session.model.target.major != RTX_MAJOR


def _judge(session: ModelSession) -> Iterator[Finding | None]:
    target = session.model.target
    gpu, claims = target.compute_capability, session.model.claims
    # What a wrapper or a flag says needs no GPU, and so comes first.
    refused = None
    if gpu and session.model.wrapped and not session.file().rtx:
        yield (refused := needs.judge_claimed_gpu(gpu, claims))
    stated = _stated_platform(session)
    if target.platform and stated:
        yield needs.judge_stated_platform(target.platform, *stated)
    if target.tensorrt and session.built():
        yield needs.judge_builder_version(target.tensorrt, session.environment())
    elif target.tensorrt:
        mismatch = needs.judge_plan_version(target.tensorrt, session.file())
        yield None if mismatch and _loads_with(session, target.tensorrt) else mismatch
    if gpu and not refused:
        loaded, here = session.loaded(), session.built() is not None
        yield needs.judge_compute_capability(gpu, session.environment(), loaded, built_here=here)
    if target.platform and not stated:
        session.loaded()
        portable = session.built() is not None or session.file().rtx
        yield needs.judge_platform(target.platform, runners.this_platform(), portable=portable)


def _stated_platform(session: ModelSession) -> tuple[str, str] | None:
    """Return the platform that the plan is for, and what says so. Its header does not."""
    if session.model.build.runtime_platform == "WINDOWS_AMD64":
        return "windows-x86_64", "--runtimePlatform says"
    claimed = session.model.claims.platform
    return (claimed, "The wrapper says") if claimed else None


def _loads_with(session: ModelSession, version: str) -> bool:
    try:
        session.loaded()
    except Blocked:
        return False
    library = session.environment().library
    return library is not None and same_release(library.version, version)
