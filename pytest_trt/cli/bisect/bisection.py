"""Find the first node of an ONNX model at which its engine goes wrong."""

from __future__ import annotations

import contextlib
import math
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.cli.bisect import blame
from pytest_trt.cli.bisect.cuts import Cuts, name_of
from pytest_trt.cli.bisect.looks import Look, Reproduction, with_timing_cache
from pytest_trt.cli.bisect.search import Search
from pytest_trt.facts.events import Event, Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding, NodeError
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.tolerance.closeness import uncompared
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed
from pytest_trt.session.onnx_model import OnnxModel

# Takes the number of finished builds, about how many there will be or 0, and what the next is for.
ShowProgress = Callable[[int, int, str], object]


def bisect(
    given: ModelSession,
    reference: Path,
    feeds: Callable[[ModelSession], Iterator[Feed]],
    show: ShowProgress,
) -> Events:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with contextlib.closing(with_timing_cache(given, folder)) as session:
            session.file()
            show(0, 0, "the model as it is")
            model = OnnxModel(session, reference, session.project.label(reference))
            if failing := (yield from _first_failure(session, model, feeds)):
                case, symptom = failing
                session.connection.stop()  # The GPU may not have room for two engines.
                cuts = Cuts(session.content(), reference if case.reference else session.content())
                yield from _Bisection(case, cuts, folder, show).run(symptom)
            else:
                show(1, 1, "done")


def _first_failure(
    session: ModelSession, reference: OnnxModel, feeds: Callable[[ModelSession], Iterator[Feed]]
) -> Generator[Event, None, tuple[Reproduction, Finding] | None]:
    runs = 0
    for executor in ModelExecutor.for_all_kernels(session):
        for feed in feeds(session):
            runs += 1
            try:
                reference.outputs(feed.arrays)
            except Blocked as unusable:  # A NaN can be traced without it.
                case = Reproduction(session, feed, executor.kernels, None)
                if not (faults := case.look().faults):
                    raise
                yield NotVerified(f"any finite value. {unusable.finding.message}")
                return case, faults[0]
            case = Reproduction(session, feed, executor.kernels, reference)
            look = case.look()
            if look.faults:
                return case, look.faults[0]
            yield from look.gaps
    yield from map(NotVerified, uncompared(session.settings.outputs))
    yield Note(
        f"There is no fault to find: in {count(runs, 'run')}, the outputs are finite and match "
        f"{quote(reference.label)}. If other inputs fail, pass them with --inputs."
    )
    return None


class _Bisection:
    def __init__(self, case: Reproduction, cuts: Cuts, folder: Path, show: ShowProgress) -> None:
        self._case, self._cuts, self._folder, self._show = case, cuts, folder, show
        self._search = Search(bad=len(cuts.nodes))  # That position stands for the outputs.
        self._builds = 1
        self._errors: dict[int, float] = {}

    def run(self, symptom: Finding) -> Events:
        search, cuts = self._search, self._cuts
        finding = None
        while finding is None:
            while (position := search.next()) is not None:
                self._look_after(position, cuts.across(position))
            finding = self._confirm()
        kernels = f", on {self._case.kernels} kernels" if self._case.kernels else ""
        context = f"It shows as: {symptom.headline}\nIn {self._case.feed}{kernels}."
        nodes = (
            NodeError(name_of(cuts.nodes[at]), at, error if math.isfinite(error) else None)
            for at, error in sorted(self._errors.items())
        )
        yield replace(finding, message=f"{finding.message}\n{context}", nodes=tuple(nodes))
        self._show(self._builds, self._builds, "done")
        yield Note(f"{count(self._builds, 'build')} for {count(len(cuts.nodes), 'node')}.")

    def _look_after(self, position: int, tensors: Sequence[str]) -> Look:
        search, cuts = self._search, self._cuts
        doing = f"after {quote(name_of(cuts.nodes[position]))}"
        self._show(self._builds, self._builds + search.steps_left + 1, doing)
        look = self._case.look_at(tensors, cuts, self._folder)
        self._builds += 1
        self._errors |= {cuts.position[name]: each.load for name, each in look.tensors.items()}
        if not look.faults:
            search.hidden.add(position)
        elif wrong := [cuts.position[name] for name, each in look.tensors.items() if each.fault]:
            search.found_at(min(wrong))
        else:
            search.good = position
        return look

    def _confirm(self) -> Finding | None:
        """Look at the suspect's inputs and outputs in one engine. Return None to search on."""
        search, cuts, case = self._search, self._cuts, self._case
        suspect = search.bad
        if suspect - search.good > 1:
            return blame.blame_fusion(case, cuts, range(search.good + 1, suspect + 1))
        if suspect == len(cuts.nodes):
            return blame.blame_tail(cuts)
        inputs = [name for name in cuts.nodes[suspect].input if name in cuts.position]
        look = self._look_after(suspect, list(dict.fromkeys(inputs + cuts.outputs_of(suspect))))
        if search.bad < suspect:
            return None
        if any(each.fault for each in look.tensors.values()):
            return blame.blame_node(case, cuts, suspect, look)
        return blame.blame_fusion(case, cuts, range(suspect, suspect + 1))
