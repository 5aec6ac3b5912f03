"""The checks of an engine's answers and costs. Imported only for a model that turns one on."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from pytest_trt.capture import Capture
from pytest_trt.checks.golden import check_golden
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.checks.runs import Runs
from pytest_trt.facts.base import InputError
from pytest_trt.facts.build import redact
from pytest_trt.facts.demands import Reference, Sweep
from pytest_trt.facts.findings import Finding, has_error
from pytest_trt.facts.text import count, trtexec_shape
from pytest_trt.models import is_model_file
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.inputs import read_sample
from pytest_trt.trials.batch import check_batches
from pytest_trt.trials.feeds import Arrays, Feed, Feeder, Shapes
from pytest_trt.trials.references import Computed, FromEngine, FromOnnx, unusable
from pytest_trt.trials.remote import RemoteDriver
from pytest_trt.trials.repeat import check_repeatability
from pytest_trt.trials.rig import Faulty, Outcome, Rig
from pytest_trt.trials.sweep import Sweeper
from pytest_trt.trtexec.shapes import parse_shapes

_STOPPED = "whatever follows the first finding, in any output; `compare = false` leaves one out"


class Trials:
    def __init__(self, run: Run, capture: Capture, runs: Runs) -> None:
        self._run = run
        self._capture = capture
        self._runs = runs
        self._model = capture.model
        self._settings = capture.model.settings
        self._reference_holds = True

    @cached_property
    def rig(self) -> Rig:
        capture, runs, settings = self._capture, self._runs, self._settings
        loaded = capture.loaded()
        samples = {n: partial(read_sample, p, loaded.bindings) for n, p in runs.samples.items()}
        return Rig(
            RemoteDriver(capture),
            Feeder(loaded.bindings, samples, settings.inputs, runs.supplied, runs.admit),
            loaded.stripped,
            settings.outputs,
            settings.precision,
            capture.built() if self._model.source == "onnx" else None,
            settings.kernels,
        )

    def attempt(self, result: Result, trial: Callable[[], Outcome], *, whole: bool = False) -> None:
        """Run a trial, which stops at its first finding unless it is always done `whole`."""
        self._runs.runnable()
        try:
            outcome = trial()
        except InputError as error:
            raise self._runs.once(RULES["inputs-invalid"].finding(str(error))) from None
        except Faulty as fault:
            if fault.fatal:
                raise self._runs.halt(fault.findings[0]) from None
            outcome = Outcome(fault.findings)
            result.skipped = fault.findings[0].headline
        if fresh := [f for f in outcome.findings if f.rule not in self._runs.reported]:
            result.add(self._run.policy, self._model.name, fresh)
            if not whole and not has_error(result.findings):
                result.gaps.append(_STOPPED)
        elif outcome.findings:
            result.skipped = f"{outcome.findings[0].rule}, reported by a run check"
        result.gaps += outcome.gaps
        result.note = outcome.note
        if outcome.needless:
            result.skipped, result.needless = outcome.note, True

    def _answers(self, result: Result, trial: Callable[[], Outcome]) -> None:
        self.attempt(result, lambda: self.rig.on_all_kernels(trial))

    def reference(self, result: Result) -> None:
        reference = self._reference
        assert reference is not None
        place = self._run.project.root / os.path.expanduser(reference.path)
        self._reference_holds = False
        if is_model_file(place) and not place.exists():  # Which shows without a GPU too.
            raise unusable(reference.path, "There is no such file")
        if (
            not is_model_file(place)
            and place.suffix.lower() not in ("", ".npz")
            and not place.is_dir()
        ):
            kinds = "an .onnx file, an .engine, .plan or .trt file, an .npz name or a folder"
            raise unusable(reference.path, f"It has to be {kinds}")

        def trial() -> Outcome:
            feeds = self.rig.feeder.cases(reference.points)
            with self._computed() as computed:
                if computed is not None:
                    return computed.check(self.rig, feeds)
            return check_golden(self._run, self._model, place, self.rig, feeds, result)

        self._answers(result, trial)
        self._reference_holds = not has_error(result.findings)

    @property
    def _reference(self) -> Reference | None:
        given = self._settings.reference
        return Reference(given) if isinstance(given, str) else given

    @contextlib.contextmanager
    def _computed(self) -> Iterator[Computed | None]:
        """Yield the reference if it is a model, which can answer for any shape."""
        label = self._reference.path if self._reference else ""
        path = self._run.project.root / os.path.expanduser(label)
        computed: Computed
        if not label or not is_model_file(path):
            yield None
            return
        if path.suffix.lower() == ".onnx":
            timeout = self._run.config.option.trt_timeout
            computed = FromOnnx(path, label, timeout, self._capture.show)
        elif path.exists() and path.samefile(self._model.path):
            raise unusable(label, "It is the very file that is being checked")
        else:
            computed = FromEngine(self._capture.for_plan(path), label, self.rig)
        with contextlib.closing(computed):
            yield computed

    def batch(self, result: Result) -> None:
        named = self._settings.batch_consistency
        self._answers(result, lambda: check_batches(self.rig, () if named is True else named or ()))

    def repeat(self, result: Result) -> None:
        close = self._settings.repeatability == "close"
        self._answers(result, lambda: check_repeatability(self.rig, close=close))

    def guard(self, result: Result) -> None:
        def trial() -> Outcome:
            runs = sum(bool(self.rig.run(feed, guard=True)) for feed in self.rig.feeder.cases())
            return Outcome(note=f"the guard bytes are intact after {count(runs, 'run')}")

        self._answers(result, trial)

    def sweep(self, result: Result) -> None:
        given, replay = self._settings.sweep, self._run.config.option.trt_shapes
        settings = given if isinstance(given, Sweep) else Sweep() if given is True else Sweep(given)

        def trial() -> Outcome:
            if not self._reference_holds:
                result.gaps.append("the values, since the reference check has failed")
            with self._computed() if self._reference_holds else contextlib.nullcontext() as model:

                def compare(feed: Feed, outputs: Arrays) -> list[Finding]:
                    judged = model.judge(self.rig, feed, outputs) if model else Outcome()
                    result.gaps += judged.gaps if not judged.note else ()
                    return judged.findings

                sweeper = Sweeper(self.rig, self._replay, self._settings.guard_bytes, compare)
                if replay is not None:
                    return sweeper.only(parse_shapes("--trt-shapes", replay))
                return sweeper.sweep(settings)

        self._answers(result, trial)

    def _replay(self, shapes: Shapes) -> str:
        model = self._model
        listed = (trtexec_shape(name, sizes) for name, sizes in shapes.items())
        option = self._run.config.option
        words = ["pytest", f"--trt-{model.source}={model.name}={model.path}"]
        if model.path.is_relative_to(start := self._run.config.invocation_params.dir):
            words[1] = f"--trt-{model.source}={model.name}={model.path.relative_to(start)}"
        words += [f"--trt-build={redact(option.trt_build)}"] if option.trt_build else []
        words += [f"--trt-plugin={plugin}" for plugin in option.trt_plugin or ()]
        words += ["--trt-allow-host-code"] * option.trt_allow_host_code
        words += ["--trt-only", "-k", "sweep", f"--trt-shapes={','.join(listed)}"]
        return f"Replay it with: {shlex.join(words)}"
