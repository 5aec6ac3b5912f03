"""The messages between pytest and its worker: MessagePack, each behind its length."""

from __future__ import annotations

import socket
import struct
from pathlib import Path
from typing import Any

import msgspec

from pytest_trt.facts.base import Record
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.captured import Environment, Failure, Loaded, Ran
from pytest_trt.facts.requests import BuildOptions, Case, Setup

_LENGTH = struct.Struct("<Q")


class Start(Record, frozen=True, tag=True):
    setup: Setup


class Build(Record, frozen=True, tag=True):
    onnx: Path
    options: BuildOptions
    plan: Path


class Load(Record, frozen=True, tag=True):
    plan: Path


class Run(Record, frozen=True, tag=True):
    case: Case


class Started(Record, frozen=True, tag=True):
    environment: Environment


class Built(Record, frozen=True, tag=True):
    bindings: BindingReport


Request = Start | Build | Load | Run
Reply = Started | Built | Loaded | Ran | Failure


def send(channel: socket.socket, message: Request | Reply) -> None:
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
