"""Read a config.pbtxt with protobuf and Triton's own schema, and find the line of each field."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from pytest_trt.consumers.source import (
    MAX_DEPTH,
    ConfigError,
    Place,
    Source,
    canonical,
    misspelt,
    read_text,
)
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.literals import LiteralError, for_python
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote

_TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|(?:-\s*)?[\w.+-]+|\S""", re.ASCII)
_NAME_THE_CONFIG = "Name the model's config.pbtxt."
# What people write for a field, too far from its name to count as misspelt.
_HABITS = {
    **dict.fromkeys(("batch_size", "max_batch"), "max_batch_size"),
    **dict.fromkeys(("dtype", "type"), "data_type"),
    **dict.fromkeys(("dynamic_batch", "dynamic_batcher"), "dynamic_batching"),
    "shape": "dims",
}


def read(path: Path, label: str) -> Document:
    text, notes = read_text(path, label, "Triton")
    return parse(text, label, notes)


def parse(text: str, label: str, notes: list[Finding] | None = None) -> Document:
    try:
        from google.protobuf import json_format, text_format
        from tritonclient.grpc.model_config_pb2 import ModelConfig
    except (ImportError, RuntimeError) as error:  # tritonclient raises the latter without grpc.
        raise UsageError(
            f"Reading {label} needs Triton's schema: pip install 'pytest-trt[triton]'. ({error})"
        ) from None
    outline = _Outline(text, label, ModelConfig.DESCRIPTOR)
    try:
        message = text_format.Parse(
            outline.text, ModelConfig(), allow_unknown_field=bool(outline.unknown)
        )
        fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
        config = msgspec.convert(fields, Config, strict=False)  # 64-bit integers come as strings.
    except (text_format.ParseError, ValueError, msgspec.ValidationError) as error:
        line = error.GetLine() if isinstance(error, text_format.ParseError) else None
        # protobuf puts the place and the whole line in front of its message.
        said = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error), flags=re.DOTALL)
        remedy = outline.hints.get(line)
        if line and re.search(r"\$\{|\{\{|[_\[, ]#\w", text.split("\n")[line - 1]):
            remedy = "If this is a template, check the config that is made from it."
        raise ConfigError(label, line, f"Triton cannot parse this: {said[:200]}", remedy) from None
    if outline.unknown and not fields and not outline.typo:
        line, name = outline.unknown[0]
        problem = f"this is not a Triton model config, which has no field {quote(name)}."
        raise ConfigError(label, line, problem, _NAME_THE_CONFIG)
    if outline.typo:
        raise outline.typo
    source = Source(label, outline.lines)
    unknown = (
        source.finding(
            "consumer-field-unknown",
            line,
            f"the installed tritonclient knows no field {quote(name)} here."
            "\nA Triton of the same release refuses the file.",
        )
        for line, name in outline.unknown
    )
    return Document(config, source, (*(notes or ()), *unknown))


@dataclass
class _Message:
    place: Place
    schema: Any  # None within an unknown field.
    name: str = ""  # Of the field that is being read.
    in_list: bool = False
    seen: Counter[str] = field(default_factory=Counter)

    @property
    def known(self) -> Any:
        """The descriptor of the field that is being read, if the schema has one."""
        return self.schema and self.schema.fields_by_name.get(self.name)


class _Outline:
    """Where each field stands, which protobuf does not tell. The syntax is left to protobuf.

    `text` has a colon before each list of an unknown field, without which protobuf cannot skip it.
    """

    def __init__(self, text: str, label: str, schema: Any) -> None:
        self.lines: dict[Place, int] = {}
        self.unknown: list[tuple[int, str]] = []
        self.typo: ConfigError | None = None  # The first unknown field that is surely a mistake.
        self.hints: dict[int | None, str] = {}  # By line, for a syntax error there.
        self._label = label
        self._open = [_Message((), schema)]
        self._previous = ""
        self.text = "\n".join(
            _TOKEN.sub(partial(self._visit, number), line)
            for number, line in enumerate(text.split("\n"), 1)
        )

    def _visit(self, line: int, match: re.Match[str]) -> str:
        token, previous = match[0], self._previous
        if token.startswith("#"):
            return token
        try:
            token = for_python(token)
        except LiteralError as error:
            what, remedy = error.args
            raise ConfigError(self._label, line, f"Triton cannot parse {what}.", remedy) from None
        self._take(token, previous, line)
        if (previous, token) == (",", "]"):
            self.hints[line] = "Take out the comma before the ]."
        elif token == "/":
            self.hints[line] = "Start a comment with #."
        self._previous = token
        bare = token == "[" and previous != ":" and self._open[-1].known is None
        return f":{token}" if bare else token

    def _take(self, token: str, previous: str, line: int) -> None:
        message = self._open[-1]
        if token in ("{", "<"):
            self._enter(message, line)
        elif token in ("}", ">") and len(self._open) > 1:
            self._open.pop()
        elif token in ("[", "]"):
            message.in_list = token == "["
        elif token[0] in "\"'":
            if message.name == "key":  # A map's entries go by their keys.
                self.lines[(*canonical(message.place[:-1]), token[1:-1])] = line
        elif token.isidentifier() and previous != ":" and not message.in_list:
            self._name(message, token, line)

    def _enter(self, message: _Message, line: int) -> None:
        if len(self._open) > MAX_DEPTH:
            problem = f"it is nested over {MAX_DEPTH} deep, far more than any config."
            raise ConfigError(self._label, line, problem)
        place = (*message.place, message.name, message.seen[message.name])
        message.seen[message.name] += 1
        self._open.append(_Message(place, message.known and message.known.message_type))
        if place[-1] or message.in_list:
            self.lines[canonical(place)] = line

    def _name(self, message: _Message, name: str, line: int) -> None:
        message.name = name
        self.lines.setdefault(canonical((*message.place, name)), line)
        if message.schema is None or name in message.schema.fields_by_name:
            return
        self.unknown.append((line, name))
        if not self.typo and (remedy := self._fix(message, name)):
            problem = f"Triton has no field {quote(name)} here, and refuses the file."
            self.typo = ConfigError(self._label, line, problem, remedy)

    def _fix(self, message: _Message, name: str) -> str | None:
        """Return the remedy for a field that is misspelt, or one level from where it belongs."""
        schema, habit = message.schema, _HABITS.get(name, "")
        if habit in schema.fields_by_name and canonical((*message.place, habit)) not in self.lines:
            return f"Write {habit}."
        if meant := misspelt(name, schema.fields_by_name):
            return f"Write {meant}."
        for outer in self._open[-2:-1]:
            if name in outer.schema.fields_by_name:
                return f"Move it out of {outer.name}, which takes {names(schema.fields_by_name)}."
        holders = [
            inner.name
            for inner in schema.fields
            if inner.message_type and name in inner.message_type.fields_by_name
        ]
        return f"Move it into {' or '.join(holders)}." if holders else None
