"""What an engine's outputs should be, from ONNX Runtime or another engine; and the comparison."""

from __future__ import annotations

import contextlib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from pytest_trt.capture import Capture
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import count, names, quote
from pytest_trt.files.arrays import Expected, digest
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import cache_folder, trim
from pytest_trt.files.engine_cache import external_data, file_digest
from pytest_trt.files.headers import read_header
from pytest_trt.rules.closeness import uncompared
from pytest_trt.rules.file import judge_file
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.dtypes import FILL, numpy_dtype, untouched
from pytest_trt.runtime.inputs import ALL_ONES, sizes_of
from pytest_trt.trials.feeds import Arrays, Feed, Feeder
from pytest_trt.trials.remote import RemoteDriver
from pytest_trt.trials.rig import Faulty, Outcome, Rig
from pytest_trt.worker import protocol
from pytest_trt.worker.link import Link
from pytest_trt.worker.wire import pack, unpack

MAX_CACHE_BYTES = 4 << 30
ONNX_SECONDS = 1200.0


def unusable(label: str, reason: str, log: tuple[str, ...] = ()) -> Blocked:
    message = f"The reference {quote(label)} cannot be used.\n{reason.removesuffix('.')}."
    return Blocked(RULES["reference-unusable"].finding(message, log=log))


def compare(rig: Rig, feed: Feed, outputs: Arrays, expected: Expected, label: str) -> Outcome:
    standard, against = rig.standard(expected.precision), quote(label)
    found = rig.judge(
        "reference-mismatch", outputs, expected.outputs, standard, against=against, feed=feed
    )
    gaps = uncompared(rig.outputs)
    if ones := [
        given.name
        for given in feed.facts
        if given.origin == "generated" and rig.bindings.tensor(given.name).dtype in ALL_ONES
    ]:
        gaps.append(f"other values of {names(ones)} than 1; set `inputs` or `samples` for those")
    if extra := [name for name in expected.outputs if name not in outputs]:
        gaps.append(f"{names(extra)} of the reference, which the engine lacks")
    return Outcome(found, gaps, f"at {standard.precision}'s tolerance, {standard.source}")


class Computed(ABC):
    """A model that gives the expected outputs of any inputs. Its answers are cached on disk."""

    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self.label = label
        self._hits = 0

    @abstractmethod
    def _compute(self, feed: Feed) -> Expected | None: ...

    @abstractmethod
    def _depends_on(self) -> Iterable[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    def _comparable(self, rig: Rig, outputs: Arrays) -> tuple[Arrays, list[str]]:
        return outputs, []

    def check(self, rig: Rig, feeds: Iterable[Feed]) -> Outcome:
        """Compare case by case, as far as the first that differs."""
        outcome, compared = Outcome(), 0
        for feed in feeds:
            one = self.judge(rig, feed, rig.run(feed))
            compared += bool(one.note)
            gaps = list(dict.fromkeys(outcome.gaps + one.gaps))
            outcome = Outcome(one.findings, gaps, one.note or outcome.note)
            if outcome.findings:
                return outcome
        if not compared:
            raise unusable(self.label, "It takes none of the shapes that were to be compared")
        cached = f" ({self._hits} from the cache)" * bool(self._hits)
        matched = f"{quote(self.label)} matched in {count(compared, 'case')}{cached}"
        return Outcome([], outcome.gaps, f"{matched}, {outcome.note}")

    def judge(self, rig: Rig, feed: Feed, outputs: Arrays) -> Outcome:
        if (expected := self._expected(feed)) is None:
            return Outcome(gaps=[f"{feed}, which the reference does not take"])
        outputs, gaps = self._comparable(rig, outputs)
        outcome = compare(rig, feed, outputs, expected, self.label)
        outcome.gaps += gaps
        return outcome

    @cached_property
    def _key(self) -> str:
        try:
            if not self.path.is_file():
                raise OSError(0, "There is no such file")
            header = read_header(self.path)
        except OSError as error:
            raise unusable(self.label, str(error.strerror)) from None
        if finding := judge_file(self.path.name, header, as_onnx=isinstance(self, FromOnnx)):
            raise unusable(self.label, finding.headline)
        return " ".join((file_digest(self.path), *self._depends_on()))

    def _expected(self, feed: Feed) -> Expected | None:
        name = hashlib.sha256(f"{self._key} {digest(feed.arrays)}".encode()).hexdigest()
        entry = cache_folder() / "references" / f"{name}.npz"
        with contextlib.suppress(ValueError):  # Also for a damaged entry, which fails its checksum.
            stored = Expected.read(entry)
            self._hits += 1
            with contextlib.suppress(OSError):
                entry.touch()
            return stored
        if (computed := self._compute(feed)) is not None:
            with contextlib.suppress(OSError):  # The cache only saves time.
                write_atomically(entry, computed.dump(compress=False))
                trim(entry.parent, "*.npz", MAX_CACHE_BYTES)
        return computed


class FromOnnx(Computed):
    """ONNX Runtime runs in a worker of its own, so that its crash is not the engine's."""

    def __init__(
        self,
        path: Path,
        label: str,
        timeout: float | None = None,
        show: Callable[[str], object] = lambda line: None,
    ) -> None:
        super().__init__(path.absolute(), label)
        self._link = Link(None, timeout, show)

    def _depends_on(self) -> Iterable[str]:
        return map(file_digest, external_data(self.path))

    def _compute(self, feed: Feed) -> Expected:
        request = protocol.Refer(self.path, pack(feed.arrays))
        try:
            reply = self._link.ask(request, protocol.Referred, "running ONNX Runtime", ONNX_SECONDS)
        except Blocked as blocked:
            raise unusable(self.label, blocked.finding.message) from None
        if isinstance(reply, Failure):
            raise unusable(self.label, reply.summary)
        return Expected(unpack(reply.outputs), precision=reply.precision)

    def _comparable(self, rig: Rig, outputs: Arrays) -> tuple[Arrays, list[str]]:
        """ONNX Runtime writes every element, so what the engine leaves out by design is masked."""
        masks = {
            name: mask
            for name, settings in rig.outputs.items()
            if settings.partly_written
            and (mask := untouched(rig.bindings.tensor(name).dtype, outputs[name], FILL)).any()
        }
        masked = {name: np.ma.masked_array(outputs[name], mask) for name, mask in masks.items()}
        return outputs | masked, [f"the unwritten part of {quote(name)}" for name in masks]

    def close(self) -> None:
        self._link.stop()


class FromEngine(Computed):
    def __init__(self, capture: Capture, label: str, rig: Rig) -> None:
        super().__init__(capture.model.path, label)
        self._capture = capture
        self._outputs = rig.outputs
        self._kernels = rig.kernels

    def _depends_on(self) -> Iterable[str]:
        with self._blamed():
            environment = self._capture.environment()
        plugins = map(file_digest, self._capture.model.plugins)
        return (str(environment.library), repr(environment.device), str(self._kernels), *plugins)

    @cached_property
    def _rig(self) -> Rig:
        loaded = self._capture.loaded()
        if loaded.stripped is True:
            raise Blocked(RULES["weights-stripped"].finding("The plan has no weights."))
        feeder = Feeder(loaded.bindings)
        driver = RemoteDriver(self._capture)
        return Rig(driver, feeder, loaded.stripped, self._outputs, chosen=self._kernels)

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (Blocked, Faulty) as error:
            cause: Finding = error.finding if isinstance(error, Blocked) else error.findings[0]
            raise unusable(self.label, f"{cause.rule}: {cause.headline}", cause.log) from None

    def _compute(self, feed: Feed) -> Expected | None:
        with self._blamed():
            rig = self._rig
        inputs = rig.bindings.inputs
        if absent := [tensor.name for tensor in inputs if tensor.name not in feed.arrays]:
            reason = f"It needs {names(absent)}, and the engine's inputs are {names(feed.arrays)}"
            raise unusable(self.label, reason)
        arrays = {t.name: feed.arrays[t.name].astype(numpy_dtype(t.dtype)) for t in inputs}
        request = {tensor.name: sizes_of(tensor, arrays[tensor.name]) for tensor in inputs}
        if not (profiles := rig.bindings.contract.profiles_accepting(request)):
            return None
        profile = feed.profile if feed.profile in profiles else profiles[0]
        with self._blamed():
            outputs = rig.run(Feed(feed.name, profile, arrays, feed.facts))
            return Expected(outputs, precision=rig.standard().precision)

    def close(self) -> None:
        self._capture.close()
