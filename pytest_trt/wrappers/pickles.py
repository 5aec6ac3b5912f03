"""Read the lists and tables in a pickle without unpickling it. Nothing is imported or called."""

from __future__ import annotations

import codecs
import pickletools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from pytest_trt.wrappers.archives import ArchivePart

MAX_OPCODES = 5_000_000
_SHORT = 64 << 10  # A longer string stays in the file.
_CHUNK = 1 << 20
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
# The opcodes that can hold a plan, by the bytes of their length.
_LENGTHS = {"BINUNICODE": 4, "BINUNICODE8": 8, "BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8}


@dataclass(frozen=True)
class LongString:
    part: ArchivePart
    start: int
    length: int
    is_text: bool


def chunks_of(value: object) -> Iterator[bytes]:
    """Yield a string's bytes. Pickle's protocol 2 writes bytes as text, one character for each."""
    if isinstance(value, LongString):
        with value.part.open() as stream:
            stream.seek(value.start)
            chunks = _chunks(stream, value.length)
            if value.is_text:
                chunks = (text.encode("latin-1") for text in codecs.iterdecode(chunks, "utf-8"))
            yield from chunks
    elif isinstance(value, str | bytes):
        yield value.encode("latin-1") if isinstance(value, str) else value


def containers_in(part: ArchivePart, pickles: int = 1) -> list[list[Any] | dict[str, Any]]:
    """Return every list and table in the part's first pickles, or raise a ValueError."""
    found = []
    with part.open() as stream:
        for _ in range(pickles):
            try:
                found += _Machine(part, stream).run()
            except (LookupError, TypeError, AttributeError, UnicodeError):
                raise ValueError("holds a pickle that is cut short or damaged") from None
        stream.read(1)  # At the end, the archive compares the checksum.
    return found


def _chunks(stream: IO[bytes], length: int) -> Iterator[bytes]:
    while length:
        if not (chunk := stream.read(min(length, _CHUNK))):
            raise EOFError("a string ends early")
        length -= len(chunk)
        yield chunk


class _Machine:
    """Pickle's stack machine, in which an object is an empty table, and a call does nothing."""

    def __init__(self, part: ArchivePart, stream: IO[bytes]) -> None:
        self._part, self._stream = part, stream
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._containers: list[list[Any] | dict[str, Any]] = []

    def run(self) -> list[list[Any] | dict[str, Any]]:
        for _ in range(MAX_OPCODES):
            opcode = _OPCODES[self._stream.read(1)]
            if opcode.name == "STOP":
                return [container for container in self._containers if container]
            self._step(opcode, self._argument(opcode))
        raise ValueError(f"holds a pickle of over {MAX_OPCODES:,} opcodes, which is the limit")

    def _argument(self, opcode: pickletools.OpcodeInfo) -> Any:
        stream = self._stream
        if opcode.name not in _LENGTHS:
            try:
                return opcode.arg and opcode.arg.reader(stream)
            except ValueError:
                raise LookupError from None
        length = int.from_bytes(stream.read(_LENGTHS[opcode.name]), "little")
        start, is_text = stream.tell(), "UNICODE" in opcode.name
        if length <= _SHORT:
            data = b"".join(_chunks(stream, length))
            return data.decode(errors="replace") if is_text else data
        for _ in _chunks(stream, length):  # A seek would skip the checksum.
            pass
        return LongString(self._part, start, length, is_text)

    def _step(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name, stack = opcode.name, self._stack
        if name == "MARK":
            self._marks.append(len(stack))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(self._memo[argument])
        elif name == "DUP":
            stack.append(stack[-1])
        else:
            before = opcode.stack_before
            start = len(stack) - len(before)
            if pickletools.markobject in before:
                start = self._marks.pop() - before.index(pickletools.markobject)
            operands = stack[start:]
            stack[start:] = [self._result(name, argument, operands)] if opcode.stack_after else []

    def _result(self, name: str, argument: Any, operands: list[Any]) -> Any:
        if name.startswith(("APPEND", "SETITEM")) or name == "BUILD":
            target, *items = operands
            if name.startswith("APPEND") and isinstance(target, list):
                target += items
            elif name.startswith("SETITEM") and isinstance(target, dict):
                pairs = zip(items[::2], items[1::2], strict=False)
                target.update((key, value) for key, value in pairs if isinstance(key, str))
            return target
        if "TUPLE" in name:
            return tuple(operands)
        if name == "REDUCE" and operands[1] and isinstance(operands[1], tuple):
            return operands[1][0]  # Such as the text of bytearray(encode(text, "latin1")).
        if name in ("EMPTY_LIST", "EMPTY_DICT", "REDUCE", "NEWOBJ"):
            self._containers.append([] if name == "EMPTY_LIST" else {})
            return self._containers[-1]
        return argument
