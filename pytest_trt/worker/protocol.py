"""The messages between pytest and its worker: MessagePack, each behind its length."""

from __future__ import annotations

import socket
import struct
from pathlib import Path
from typing import Any

import msgspec

from pytest_trt.facts.base import Record
from pytest_trt.facts.bindings import BindingReport, Resolved
from pytest_trt.facts.build import BuildOptions, Built, Derived, Recipe, TimingCacheValue
from pytest_trt.facts.captured import Device, Environment, Failure, Loaded, Ran
from pytest_trt.facts.costs import FirstAnswer, Limit, Measured, Throughput
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.features import Features
from pytest_trt.facts.precision import LayerPrecisions, Precision, Rounding
from pytest_trt.facts.requests import Case, Given, Kernels, PackedArray, ServingMode, Setup
from pytest_trt.facts.snapshot import Shapes
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.values import Use

_LENGTH = struct.Struct("<Q")


class Start(Record, frozen=True, tag=True):
    setup: Setup


class Build(Record, frozen=True, tag=True):
    onnx: Path
    recipe: Recipe
    plan: Path


class Derive(Record, frozen=True, tag=True):
    """Work out the bindings from the graph. TensorRT need not be started."""

    onnx: Path
    options: BuildOptions
    major: int | None  # Of the target's TensorRT.
    has_plugins: bool


class ListFeatures(Record, frozen=True, tag=True):
    """List what a model asks of a parser. `with_parser` has TensorRT-RTX's judge it too."""

    onnx: Path
    options: BuildOptions
    with_parser: bool


class Follow(Record, frozen=True, tag=True):
    """Work out shapes with no engine: in TensorRT's network, or `in_graph` with no TensorRT.

    Each of the `choices` is answered by the first of its requests that the model takes.
    """

    onnx: Path
    options: BuildOptions
    major: int | None
    choices: tuple[tuple[Shapes, ...], ...]
    in_graph: bool


class Followed(Record, frozen=True, tag=True):
    answers: tuple[Resolved, ...]


class Load(Record, frozen=True, tag=True):
    plan: Path


class Execute(Record, frozen=True, tag=True):
    """Run once. The outputs of `Given` inputs are sent back, and those of a `Case` are not."""

    inputs: Case | Given
    guard: bool
    kernels: Kernels | None


class Executed(Record, frozen=True, tag=True):
    ran: Ran
    outputs: dict[str, PackedArray]


class Probe(Record, frozen=True, tag=True):
    profile: int
    shapes: dict[str, tuple[int, ...]]


class Probed(Record, frozen=True, tag=True):
    taken: bool
    outputs: Shapes = {}  # noqa: RUF012
    log: tuple[str, ...] = ()


class Precisions(Record, frozen=True, tag=True):
    pass


class Measure(Record, frozen=True, tag=True):
    """Load the plan into a worker that has none, and measure it with each profile's inputs."""

    plan: Path
    feeds: tuple[dict[str, PackedArray], ...]
    timed: bool
    kernels: Kernels | None


class AnswerOnce(Record, frozen=True, tag=True):
    """In a new worker, start TensorRT, load the plan and run it once. This takes a whole worker."""

    setup: Setup
    plan: Path
    bindings: BindingReport
    feed: dict[str, PackedArray]
    kernels: Kernels | None


class Serve(Record, frozen=True, tag=True):
    """Load the plan into a worker that has none, and run each profile's `feeds` in a mode."""

    plan: Path
    mode: ServingMode
    feeds: tuple[tuple[dict[str, PackedArray], ...], ...]
    kernels: Kernels | None
    contexts: int
    weights: Limit | None  # How much of them may stay on the GPU.


class ServedRun(Record, frozen=True):
    profile: int
    feed: int
    outputs: dict[str, PackedArray]


class ServedRuns(Record, frozen=True, tag=True):
    """`runs` has each distinct result once. `memory` is in bytes, unless the host's is shared."""

    runs: tuple[ServedRun, ...] = ()
    throughput: tuple[Throughput, ...] = ()
    memory: int | None = None
    copies: int = 1  # Of the engine.
    weights: tuple[int, int] | None = None  # The bytes that stay on the GPU, of so many.


class Refer(Record, frozen=True, tag=True):
    """Run an ONNX model in ONNX Runtime, up to any `tensors`. TensorRT need not be started.

    With a `rounding`, the reply has the outputs' envelopes in their place. A model that
    ONNX Runtime cannot run on any inputs is a failure of the kind `unsupported`.
    """

    onnx: Path
    tensors: tuple[str, ...]
    arrays: dict[str, PackedArray]
    rounding: Rounding | None
    outputs: dict[str, OutputSettings]


class Referred(Record, frozen=True, tag=True):
    expected: dict[str, PackedArray]  # Of `Expected.arrays`.


class Trace(Record, frozen=True, tag=True):
    """Work out what an ONNX model does with its inputs. TensorRT need not be started."""

    onnx: Path


class Traced(Record, frozen=True, tag=True):
    uses: dict[str, Use]


class Unquantize(Record, frozen=True, tag=True):
    """Write a copy of an ONNX model without its Q/DQ nodes. TensorRT need not be started."""

    onnx: Path
    into: Path


class Unquantized(Record, frozen=True, tag=True):
    lossy: bool  # Whether some weights were stored only in quantized form.


class LoadSource(Record, frozen=True, tag=True):
    """Call the user's function, and keep the model that it returns. This takes a whole worker."""

    root: Path
    file: Path
    function: str


class CallSource(Record, frozen=True, tag=True):
    """`arrays` and `outputs` are in the order of the export. `outputs` has any known shapes."""

    arrays: dict[str, PackedArray]
    outputs: dict[str, tuple[int, ...] | None]
    optional: tuple[str, ...]  # The outputs that the source model need not have.


class SourceCalled(Record, frozen=True, tag=True):
    """If arguments are `needed` that no input is for, the model was not called."""

    outputs: dict[str, PackedArray] = {}  # noqa: RUF012
    precision: Precision | None = None
    inputs: dict[str, str] = {}  # noqa: RUF012  (the argument of each, if that has another name)
    paths: dict[str, str] = {}  # noqa: RUF012  (where each output is among the results)
    needed: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # The arguments that were left at None.


class SourceLoaded(Record, frozen=True, tag=True):
    pass


class Survey(Record, frozen=True, tag=True):
    pass


class Surveyed(Record, frozen=True, tag=True):
    devices: tuple[Device, ...]


class Started(Record, frozen=True, tag=True):
    environment: Environment


class Progress(Record, frozen=True, tag=True):
    """Not the reply yet: how far a build is."""

    line: str


class Inspect(Record, frozen=True, tag=True):
    pass


class Inspected(Record, frozen=True, tag=True):
    tactics: TacticRecord


class Caches(Record, frozen=True, tag=True):
    """Open timing caches and list their entries or, with `into`, merge them."""

    paths: tuple[Path, ...]
    into: Path | None = None
    ignore_mismatch: bool = False


class Entries(Record, frozen=True, tag=True):
    caches: tuple[dict[str, TimingCacheValue], ...]
    unlisted: str | None = None  # Why the caches, which are usable, cannot be listed.


EngineWork = Execute | Probe | Precisions | Inspect
Work = Build | Load | Measure | Serve | Caches | EngineWork
SourceWork = LoadSource | CallSource
CpuWork = Refer | Trace | Derive | ListFeatures | Unquantize | SourceWork
Question = Start | Survey | CpuWork | Follow | AnswerOnce | Work
_EngineReply = Executed | Probed | LayerPrecisions | Inspected
_WorkReply = Built | Loaded | Measured | ServedRuns | Entries | _EngineReply
_CpuReply = Referred | Traced | Derived | Features | Unquantized | SourceLoaded | SourceCalled
Reply = Started | Surveyed | _CpuReply | Followed | FirstAnswer | _WorkReply | Failure


def send(channel: socket.socket, message: Question | Reply | Progress) -> None:
    data = msgspec.msgpack.encode(message, enc_hook=str)
    channel.sendall(_LENGTH.pack(len(data)) + data)


def receive(channel: socket.socket, kind: Any) -> Any:
    """Return the next message, or raise EOFError once the other side has gone."""
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size))
    return msgspec.msgpack.decode(_read(channel, length), type=kind, dec_hook=lambda t, v: t(v))


def _read(channel: socket.socket, length: int) -> bytearray:
    data = bytearray()
    while len(data) < length:
        if not (chunk := channel.recv(min(length - len(data), 1 << 20))):
            raise EOFError
        data += chunk
    return data
