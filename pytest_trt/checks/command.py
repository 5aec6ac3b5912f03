"""`build`, for a model with a `command`: that ends well, and writes the engine."""

from __future__ import annotations

from pathlib import Path

from pytest_trt.checks import build
from pytest_trt.facts.events import Events, Note, NotVerified, Write
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.contract.unknowns import unrecorded_build
from pytest_trt.rules.failures.command import need_of_cuda
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession


def check(session: ModelSession) -> Events:
    made = session.run_command()
    assert made is not None
    run, recorded = made.run, made.model.recorded
    yield Note("nothing has changed" if made.is_reused else f"ran for {run.seconds:.1f} s")
    if run.faults:
        message = f"pytest-trt failed while recording the build.\n{run.faults[0]}"
        yield RULES["internal-error"].finding(message)
    needed = run.stood_in_for and (run.status or not recorded) and need_of_cuda(run.output)
    mark = session.project.snapshots / "baselines" / session.name / "no-gpu.txt"
    if needed and not recorded and session.at_ref and mark.exists():
        # A command that starts to need a GPU would take its model out of a gate that has none.
        yield RULES["gate-weakened"].finding(
            f"The command gave the contract with no GPU, and now needs one: {needed.strip()}",
            remedy=f"Let it skip that step with no GPU. Or delete {session.project.label(mark)}, "
            "and gate this model on a GPU.",
        )
    if needed and not recorded:
        message = f"There is no GPU, and the command needs one: {needed}"
        raise Blocked(RULES["gpu-missing"].finding(message))
    if needed:
        yield NotVerified(f"the rest of the command, which needs a GPU: {needed}")
    if recorded is None and run.stood_in_for and (stored := session.snapshot()):
        yield from unrecorded_build(stored)
    if recorded is None:
        yield NotVerified("the builder's settings: no build in Python or trtexec gave this plan")
    elif recorded.settings is None:
        yield NotVerified(f"the builder's settings. {recorded.unread}")
    elif recorded.onnx:
        yield Note(f"from {session.project.label(Path(recorded.onnx))}")
    yield from build.judge_model(session)
    if run.stood_in_for and recorded and session.options.update and not mark.exists():
        text = b"This model's command gives its contract with no GPU.\n"
        yield from build.unless_it_failed(session, [Write(mark, text)])
    if run.stood_in_for:
        session.plan()
        session.file()  # Where nothing was built, one of these says so.
