"""`tactics`: the builder chose the kernels that are recorded for this GPU and TensorRT."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_trt.facts.events import Events, Note, NotVerified, Write
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.text import count, names
from pytest_trt.files.tactics import dump_tactics
from pytest_trt.rules.failures.build import compare_tactics
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor

_DETAILED = "Build it with --profilingVerbosity=detailed"


def check(session: ModelSession) -> Events:
    current = _current(session)
    unknown = sum(not tactic.is_known for tactic in current.layers.values())
    if unknown == len(current.layers):
        remedy = f"{_DETAILED}, or take `tactics` out of its settings."
        if current.method == "timing-cache":
            remedy = f"{_DETAILED}, and check it with --trt-engine."
        raise Blocked(RULES["unsupported"].finding("The engine names no tactic.", remedy=remedy))
    yield Note(str(current))
    if unknown:
        yield NotVerified(f"the tactics of {count(unknown, 'layer')}, which TensorRT does not name")
    if (built := session.built()) and (left_out := built.unrecorded):
        yield NotVerified(f"the tactics of {names(left_out)}, which TensorRT's log leaves out")
    path, stored = session.baseline_path("tactics.json"), session.recorded_tactics()
    label = session.project.label(path)
    changes = [] if stored is None else compare_tactics(stored, current)
    if session.updates(path):
        if stored != current:
            yield Write(path, dump_tactics(current), tuple(changes))
    elif stored is None:
        raise Blocked(RULES["baseline-missing"].finding(f"There is no {label} to compare with."))
    else:
        replayed = session.settings.tactics == "replay"  # Then the build is not reproducible.
        yield from (replace(c, file=label, level="error" if replayed else c.level) for c in changes)


def _current(session: ModelSession) -> TacticRecord:
    """Return what the builder reported, or else what the engine's inspector tells."""
    built = session.built()
    if built and built.tactics is not None:
        return built.tactics
    if built or session.settings.tactics != "replay":  # No GPU lets an engine file replay.
        session.loaded()
    if session.settings.tactics == "replay":
        subject = built.config.line if built else "An engine that was built elsewhere"
        message, remedy = f"{subject} cannot replay tactics.", 'Set tactics = "compare".'
        raise Blocked(RULES["unsupported"].finding(message, remedy=remedy))
    return ModelExecutor(session).tactics()
