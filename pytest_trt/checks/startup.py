"""The budgets `startup` and `host-memory`, which share their new processes."""

from __future__ import annotations

from pytest_trt.facts.captured import specializes
from pytest_trt.facts.costs import FirstAnswer, Measurement, StartCost
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules import startup as rules
from pytest_trt.rules.budget import is_over
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import sources_at
from pytest_trt.session.startup import first_answer
from pytest_trt.worker.wire import pack

NAMES = ("startup", "host-memory")


def figure(session: ModelSession, name: str, stored: StartCost | None) -> Measurement:
    """Measure in one process and, while the figure is over its limit, in more."""
    for processes in range(1, rules.PROCESSES + 1) if name == "startup" else (1, rules.PROCESSES):
        now, tries = _measured(session, name, processes)
        if stored and (change := rules.other_work(stored, now)):
            raise Blocked(RULES["baseline-outdated"].finding(change))
        found = rules.figure_of(session.model.id, name, session.settings.budget, now, stored, tries)
        if not is_over(found):
            break
    return found


def baseline(session: ModelSession, name: str) -> tuple[StartCost, Measurement]:
    now, tries = _measured(session, name, rules.PROCESSES, typical=True)
    return now, rules.figure_of(session.model.id, name, session.settings.budget, now, None, tries)


def _measured(
    session: ModelSession, name: str, processes: int, *, typical: bool = False
) -> tuple[StartCost, list[FirstAnswer]]:
    bindings = session.bindings()
    has_two_kinds = specializes(session.environment().library, bindings)
    kernels = session.settings.kernels if has_two_kinds else None

    def measure() -> FirstAnswer:
        return first_answer(session, pack(sources_at(session, 0, "opt").feed({}).arrays), kernels)

    tries = [session.once(("first answer", index), measure) for index in range(processes)]
    shapes = bindings.contract.request_at(0, "opt")
    return rules.cost_of(name, tries, shapes, kernels, typical=typical), tries
