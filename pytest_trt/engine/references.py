"""What an engine's outputs should be, from ONNX Runtime or another engine; and the comparison."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pytest_trt.engine.comparison import differences, require_none, standard
from pytest_trt.engine.executor import Executor
from pytest_trt.engine.inputs import Feed
from pytest_trt.engine.session import Session
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import DYNAMIC, Shape
from pytest_trt.facts.text import count, names, nearest, quote
from pytest_trt.files.arrays import Arrays, Expected, digest
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import cache_folder, trim
from pytest_trt.files.engine_cache import external_data, file_digest
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import read_external_data
from pytest_trt.rules.closeness import uncompared
from pytest_trt.rules.file import judge_external_data, judge_file
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.dtypes import FILL, numpy_dtype, untouched
from pytest_trt.runtime.inputs import ALL_ONES, sizes_of
from pytest_trt.settings.options import absolute
from pytest_trt.worker import protocol
from pytest_trt.worker.link import Link
from pytest_trt.worker.wire import pack, unpack

MAX_CACHE_BYTES = 4 << 30
ONNX_SECONDS = 1200.0


def unusable(label: str, reason: str, log: tuple[str, ...] = ()) -> Blocked:
    message = f"The reference {quote(label)} cannot be used.\n{reason.removesuffix('.')}."
    return Blocked(RULES["reference-unusable"].finding(message, log=log))


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def fits(sizes: Sequence[int], shape: Shape) -> bool:
    """Return whether an array of these sizes can be a tensor of that shape."""
    pairs = zip(sizes, shape, strict=False)
    return len(sizes) == len(shape) and all(to in (size, DYNAMIC, UNKNOWN) for size, to in pairs)


def require_whole(path: Path, label: str) -> None:
    """Require a whole plan, or an ONNX model with all its external data."""
    try:
        if not path.is_file():
            raise OSError(0, "There is no such file")
        finding = judge_file(path.name, read_header(path), as_onnx=is_onnx(path))
        if finding is None and is_onnx(path):
            finding = judge_external_data(path.name, read_external_data(path))
    except OSError as error:
        raise unusable(label, str(error.strerror)) from None
    if finding:
        raise unusable(label, finding.headline)


def require_outputs(session: Session, given: Collection[str], label: str) -> None:
    """Require that a reference has each output that is compared. Nothing is run."""
    settings = session.settings.outputs
    require_none(
        [
            RULES["reference-mismatch"].finding(
                f"{quote(label)} has no output {quote(name)}. {nearest(name, given)}",
                tensor=name,
                remedy="Correct the model's `reference`, or set compare = false for this output.",
            )
            for name in session.bindings().contract.outputs
            if name not in given and (name not in settings or settings[name].compare)
        ]
    )


def read_expected(path: Path, label: str) -> Expected:
    try:
        return Expected.read(path)
    except ValueError as error:
        raise unusable(label, f"It cannot be read: {error}") from None


def reference_mismatches(
    session: Session, feed: Feed, outputs: Arrays, expected: Expected, label: str
) -> list[Finding]:
    rule, tolerance = "reference-mismatch", standard(session, expected.precision)
    against = quote(label)
    return differences(
        session, rule, outputs, expected.outputs, tolerance, feed=feed, against=against
    )


def compare(
    session: Session, feed: Feed, outputs: Arrays, expected: Expected, label: str
) -> Events:
    """Yield what the comparison leaves out, and raise if an output differs."""
    yield from map(NotVerified, uncompared(session.settings.outputs))
    generated = (given.name for given in feed.facts if given.origin == "generated")
    if ones := [name for name in generated if session.bindings().tensor(name).dtype in ALL_ONES]:
        yield NotVerified(
            f"other values of {names(ones)} than 1; set `inputs` or `samples` for those"
        )
    if extra := [name for name in expected.outputs if name not in outputs]:
        yield NotVerified(f"{names(extra)} of the reference, which the engine lacks")
    require_none(reference_mismatches(session, feed, outputs, expected, label))


def describe_tolerance(session: Session, expected: Expected) -> str:
    tolerance = standard(session, expected.precision)
    return f"at {tolerance.precision}'s tolerance, {tolerance.source}"


class ReferenceModel:
    """An ONNX model or a plan, which gives the expected outputs of any inputs. They are cached."""

    def __init__(self, executor: Executor, label: str) -> None:
        """`label` is its path, from the project's root."""
        self._executor, self._session = executor, executor.session
        self._path, self._label = absolute(self._session.project.root, label), label
        self._onnx = is_onnx(self._path)
        # It has a worker of its own, so that its crash is not the engine's.
        self._other = self._session.for_plan(self._path)
        if self._onnx:
            self._other.link = Link(
                None, self._session.options.timeout, self._session.show_progress
            )
        self._cached = 0
        self._tolerances: list[str] = []

    def close(self) -> None:
        self._other.close()

    def check(self, feeds: Iterable[Feed]) -> Events:
        """Compare case by case, as far as the first that differs."""
        for feed in feeds:
            yield from self.compare(feed, feed.run(self._executor))
        if not self._tolerances:
            raise unusable(self._label, "It takes none of the shapes that were to be compared")
        cached = f" ({self._cached} from the cache)" if self._cached else ""
        cases = count(len(self._tolerances), "case")
        yield Note(f"{quote(self._label)} matched in {cases}{cached}, {self._tolerances[-1]}")

    def compare(self, feed: Feed, outputs: Arrays) -> Events:
        session, outputs = self._session, dict(outputs)
        if (expected := self._expected(feed)) is None:
            yield NotVerified(f"{feed}, which the reference does not take")
            return
        # ONNX Runtime writes every element, so what the engine leaves out by design is masked.
        for name, settings in session.settings.outputs.items() if self._onnx else ():
            dtype = session.bindings().tensor(name).dtype
            if settings.partly_written and (mask := untouched(dtype, outputs[name], FILL)).any():
                outputs[name] = np.ma.masked_array(outputs[name], mask)
                yield NotVerified(f"the unwritten part of {quote(name)}")
        yield from compare(session, feed, outputs, expected, self._label)
        self._tolerances.append(describe_tolerance(session, expected))

    @cached_property
    def _key(self) -> str:
        require_whole(self._path, self._label)
        if self._onnx:
            return " ".join(map(file_digest, (self._path, *external_data(self._path))))
        with self._blamed():
            environment = self._other.environment()
        files = " ".join(map(file_digest, (self._path, *self._other.model.plugins)))
        return f"{files} {environment.library} {environment.device!r} {self._executor.kernels}"

    def _expected(self, feed: Feed) -> Expected | None:
        name = hashlib.sha256(f"{self._key} {digest(feed.arrays)}".encode()).hexdigest()
        entry = cache_folder() / "references" / f"{name}.npz"
        with contextlib.suppress(ValueError):  # Also for a damaged entry, which fails its checksum.
            stored = Expected.read(entry)
            self._cached += 1
            with contextlib.suppress(OSError):
                entry.touch()
            return stored
        computed = self._from_onnx(feed) if self._onnx else self._from_plan(feed)
        if computed is not None:
            with contextlib.suppress(OSError):  # The cache only saves time.
                write_atomically(entry, computed.dump(compress=False))
                trim(entry.parent, "*.npz", MAX_CACHE_BYTES)
        return computed

    def _from_onnx(self, feed: Feed) -> Expected:
        request, link = protocol.Refer(self._path, pack(feed.arrays)), self._other.link
        with self._blamed():
            reply = link.ask(request, protocol.Referred, "running ONNX Runtime", ONNX_SECONDS)
        if isinstance(reply, Failure):
            raise unusable(self._label, reply.summary)
        return Expected(unpack(reply.outputs), precision=reply.precision)

    def _from_plan(self, feed: Feed) -> Expected | None:
        executor = Executor(self._other, self._executor.kernels)
        with self._blamed():
            executor.require_sound()
        contract, inputs = self._other.bindings().contract, self._other.bindings().inputs
        if absent := [tensor.name for tensor in inputs if tensor.name not in feed.arrays]:
            reason = f"It needs {names(absent)}, and the engine's inputs are {names(feed.arrays)}"
            raise unusable(self._label, reason)
        arrays = {t.name: feed.arrays[t.name].astype(numpy_dtype(t.dtype)) for t in inputs}
        profiles = contract.profiles_accepting(
            {t.name: sizes_of(t, arrays[t.name]) for t in inputs}
        )
        if not profiles:
            return None
        profile = feed.profile if feed.profile in profiles else profiles[0]
        with self._blamed():
            outputs = executor.outputs(profile, arrays, feed.facts)
            return Expected(outputs, precision=standard(self._other).precision)

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        """Blame what goes wrong in the block on the reference, and not on the engine."""
        try:
            yield
        except Blocked as blocked:
            cause = blocked.finding
            raise unusable(self._label, f"{cause.rule}: {cause.headline}", cause.log) from None
