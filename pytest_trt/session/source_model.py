"""The answers of a model's `source`, from a worker of its own.

They are never cached: no key could hold all the code, weights and downloads that they depend on.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar, final

from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import names, quote
from pytest_trt.files.arrays import Arrays, Expected, portable
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.rules.table import RULES
from pytest_trt.runtime.dtypes import Array, numpy_dtype
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed
from pytest_trt.settings.options import absolute
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import WorkerConnection
from pytest_trt.worker.wire import pack, unpack

SECONDS = 600.0
_SHOWN = 6
# By ONNX's TensorProto.DataType.
_TYPES = {
    1: "FLOAT",
    2: "UINT8",
    3: "INT8",
    6: "INT32",
    7: "INT64",
    9: "BOOL",
    10: "HALF",
    16: "BF16",
}

_T = TypeVar("_T")


@final
class SourceModel:
    def __init__(self, session: ModelSession) -> None:
        assert session.settings.source
        self._session, self._setting = session, session.settings.source
        self.label = quote(self._setting)
        self._worker = WorkerConnection(None, session.options.timeout, session.show_progress)
        self._death: Blocked | None = None
        self._inputs: list[str] = []
        self._outputs: list[str] = []
        self._types: dict[str, int] = {}
        # How inputs and outputs were paired with the source's, where no name tells.
        self.pairing = ""
        self.unused: tuple[str, ...] = ()  # The arguments that the last call left at None.

    def __enter__(self) -> SourceModel:
        try:
            self._load()
        except BaseException:
            self._worker.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()

    def answer(self, feed: Feed, like: Arrays | None = None) -> Expected:
        """Return the outputs. Among too many results, those have the shapes that `like` has."""
        session, shapes = self._session, {n: a.shape for n, a in (like or {}).items()}
        outputs = _in_order(session.bindings().contract.outputs, self._outputs)
        request = protocol.CallSource(
            pack({n: self._as_exported(n, feed) for n in _in_order(feed.arrays, self._inputs)}),
            {name: shapes.get(name) for name in outputs},
            tuple(name for name, each in session.settings.outputs.items() if not each.compare),
        )
        doing = "running the source model"
        reply = self._ask(request, protocol.SourceCalled, doing, f"\nIn {feed}.")
        if reply.needed:
            message = (
                f"{self.label} needs {names(reply.needed)}, and the export takes only "
                f"{names(feed.arrays)}.\nAn exporter drops an input that its trace has not used."
            )
            remedy = (
                "Export it with example inputs for which that argument matters. If it is fixed "
                "by design, return a model that supplies it."
            )
            raise Blocked(RULES["source-mismatch"].finding(message, remedy=remedy))
        self.pairing, self.unused = _pairing(reply.inputs, reply.paths), reply.unused
        return Expected(unpack(reply.outputs), precision=reply.precision)

    def unusable(
        self, reason: str, log: tuple[str, ...] = (), remedy: str | None = None
    ) -> Blocked:
        # Reports show a finding's own `log` as TensorRT's words.
        lines = (f"The source model {self.label} cannot be used.", reason)
        message = "\n".join((*lines, *(f"  {line}" for line in log[-_SHOWN:])))
        return Blocked(RULES["source-unusable"].finding(message, remedy=remedy))

    def _load(self) -> None:
        session, (name, _, function) = self._session, self._setting.rpartition(":")
        file, own = absolute(session.project.root, name), session.own_onnx()
        if not file.is_file():
            raise self.unusable("There is no such file.")
        checked = [path for path in (session.model.path, own) if path]
        before = list(map(_written, checked))
        request = protocol.LoadSource(session.project.root, file, function)
        self._ask(request, protocol.SourceLoaded, "loading the source model")
        for path in (p for p, was in zip(checked, before, strict=True) if _written(p) != was):
            raise self.unusable(
                f"Loading it has written {quote(session.project.label(path))} again.",
                remedy='Put the export under `if __name__ == "__main__":`.',
            )
        try:
            graph = read_graph(own) if own else None
        except (OSError, ValueError):  # Whoever runs the model says more.
            return
        if graph:
            self._inputs, self._outputs = list(graph.inputs), graph.outputs
            self._types = graph.element_types

    def _as_exported(self, name: str, feed: Feed) -> Array:
        """Return an input in the ONNX model's type. TensorRT 8 binds INT64 as INT32."""
        array, dtype = feed.arrays[name], _TYPES.get(self._types.get(name, 0))
        return portable(array).astype(numpy_dtype(dtype)) if dtype else array

    def _ask(self, request: protocol.SourceWork, kind: type[_T], doing: str, where: str = "") -> _T:
        if self._death:
            raise self._death
        try:
            reply = self._worker.ask(request, kind, doing, SECONDS)
        except Blocked as blocked:
            cause = blocked.finding
            if cause.rule not in ("worker-crashed", "worker-timed-out"):
                raise
            slow = "If it only needs longer, raise --trt-timeout."
            remedy = slow if cause.rule == "worker-timed-out" else None
            self._death = self.unusable(cause.headline + where, cause.log, remedy)
            raise self._death from None
        if isinstance(reply, Failure):
            reason = reply.summary if reply.summary.endswith((".", "?")) else f"{reply.summary}."
            raise self.unusable(reason + where, reply.log, reply.remedy)
        return reply


def _written(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _in_order(given: Iterable[str], exported: list[str]) -> list[str]:
    """Return names in the ONNX model's order. With none, `output0` comes before `output1`."""
    found = list(given)
    if exported:
        return [name for name in exported if name in found] + [
            name for name in found if name not in exported
        ]
    parts = {name: re.fullmatch(r"(\D*)(\d+)", name) for name in found}
    numbered = {name: (part[1], int(part[2])) for name, part in parts.items() if part}
    if len(numbered) == len(found) and len({stem for stem, _ in numbered.values()}) == 1:
        return sorted(found, key=numbered.__getitem__)
    return found


def _pairing(inputs: Mapping[str, str], paths: Mapping[str, str]) -> str:
    """Return the pairs that were made by order, but for those that no other order could give."""
    pairs = [f"{quote(name)} as its argument {argument}" for name, argument in inputs.items()]
    if list(paths.values()) != ["0"]:
        pairs += [f"{quote(n)} as its result {quote(p)}" for n, p in paths.items() if n != p]
    more = f", and {len(pairs) - _SHOWN} more" if len(pairs) > _SHOWN else ""
    return ", ".join(pairs[:_SHOWN]) + more
