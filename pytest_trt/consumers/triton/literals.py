"""Strings and numbers as Triton's C++ protobuf reads them. Python's follows Python's own syntax."""

from __future__ import annotations

import re

from pytest_trt.consumers.triton.entries import string

_NUMBER = re.compile(
    r"-?(0x[0-9a-f]+|0[0-7]+|((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?f?)", re.IGNORECASE
)
_ESCAPE = re.compile(
    rb"\\(?:(?P<octal>[0-7]{1,3})|x(?P<hex>\h{1,2})|(?P<point>u\h{4}|U00[01]\h{5})|.)".replace(
        rb"\h", b"[0-9a-fA-F]"
    )
)
_SIMPLE = dict(zip(b"abfnrtv\\?'\"", b"\a\b\f\n\r\t\v\\?'\"", strict=True))


class LiteralError(ValueError):
    """Its arguments are what Triton cannot parse, and the remedy."""


def for_python(token: str) -> str:
    """Return the token, written so that Python's protobuf reads it as Triton does."""
    if token[0] in "\"'":
        closed = re.fullmatch(r"(.)((?:[^\\]|\\.)*)\1", token) if "\\" in token else None
        if closed is None:
            return token
        data = _ESCAPE.sub(_unescaped, closed[2].encode())
        return string(data.decode(errors="replace"))
    if token[0] == "-":
        token = "".join(token.split())
    if not (token.isascii() and token.isprintable()):
        raise LiteralError(f"the character {token!a} outside quotes", "Retype it as plain ASCII.")
    if re.match(r"\+|-?[0-9.]", token) and not _NUMBER.fullmatch(token):
        raise LiteralError(
            f"{token[:40]} as a number", "Write a plain number, or put it in quotes."
        )
    return token


def _unescaped(match: re.Match[bytes]) -> bytes:
    if match["octal"]:
        return bytes([int(match["octal"], 8) & 0xFF])
    if match["hex"]:
        return bytes([int(match["hex"], 16)])
    if match["point"]:
        point = int(match["point"][1:], 16)
        return chr(point).encode(errors="replace") if point < 0x110000 else match[0]
    if match[0][1] not in _SIMPLE:
        escape = match[0].decode(errors="replace")
        raise LiteralError(
            f"the escape {escape!a}".replace("\\\\", "\\"), "Write a backslash as \\\\."
        )
    return bytes([_SIMPLE[match[0][1]]])
