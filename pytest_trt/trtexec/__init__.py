"""Read build options from a trtexec command line, as users have it in their scripts."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions, redact_value
from pytest_trt.facts.text import nearest, quote
from pytest_trt.trtexec import flags
from pytest_trt.trtexec.shapes import Profiles
from pytest_trt.trtexec.words import VARIABLE, arguments_of_trtexec, split_commands

__tracebackhide__ = True

_KNOWN = (
    *flags.SWITCHES,
    *flags.VALUED,
    *flags.PATHS,
    *Profiles.FLAGS,
    *flags.IGNORED,
    *flags.REFUSED,
)
_REMOTE = "--remoteAutoTuningConfig"
# What an error may repeat of a word that is no flag. Anything longer or odder may be a secret.
_PLAIN_WORD = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z]|[a-z]{1,12}(?:\d{1,2}|\.[a-z]+)?$")


@dataclass(frozen=True)
class Line:
    options: BuildOptions = field(default_factory=BuildOptions)
    run_flags: tuple[str, ...] = ()  # Those that only concern trtexec's own run.
    conflicts: tuple[str, ...] = ()  # Why trtexec would refuse it, whatever the model.
    words: tuple[str, ...] = ()  # The flags as they were given, with credentials hidden.


def parse_flags(text: str, base: Path | None = None, model: Path | None = None) -> BuildOptions:
    return parse_line(text, base, model).options


def parse_line(text: str, base: Path | None = None, model: Path | None = None) -> Line:
    """Read one pasted command for `model`, with paths taken from `base`."""
    return parse_words(_arguments(text), base or Path.cwd(), model)


def public_flags(text: str) -> str:
    """Return the flags of a pasted command that decide the engine, for a report to show.

    The rest of it may hold secrets: its variables, its comments and the commands around it.
    """
    try:
        words = _arguments(text)
    except UsageError:
        return ""
    left_out = {*flags.IGNORED, *flags.REFUSED, "--saveEngine"}
    shown = set(_KNOWN) - left_out
    return shlex.join(without_secrets(word) for word in words if word.partition("=")[0] in shown)


def without_secrets(word: str) -> str:
    """Return an argument of trtexec's, with any value that may be a credential hidden."""
    flag, equals, value = word.partition("=")
    if equals and (flag == _REMOTE or flag not in _KNOWN or "://" in value):
        return f"{flag}={redact_value(value)}"
    return word


def _arguments(text: str) -> list[str]:
    found = [(command, arguments_of_trtexec(command)) for command in split_commands(text)]
    given = [
        command if arguments is None else arguments
        for command, arguments in found
        if any(word.partition("=")[0] in _KNOWN for word in command)
    ]
    if len(given) > 1:
        raise UsageError("Several commands have build flags. Give one trtexec command.")
    first, arguments = found[0]
    return given[0] if given else first if arguments is None else arguments


def parse_words(words: Sequence[str], base: Path, model: Path | None = None) -> Line:
    """A flag that would change the engine, and that we would not honour, is an error."""
    fields: dict[str, Any] = {}
    profiles = Profiles()
    given: dict[str, str] = {}
    for word in words:
        flag, _, value = word.partition("=")
        try:
            _merge(fields, _read(word, flag in given, profiles, base))
        except UsageError:
            if flag != _REMOTE:
                _refuse_variables(word if flag in _KNOWN else flag)
            raise
        given[flag] = value
    named = PureWindowsPath(given.get("--onnx", "").partition("?")[0]).name
    if model is not None and "save_engine" in fields and named not in ("", model.name):
        _refuse_variables(f"--onnx={named}")
        raise UsageError(
            f"This line builds {quote(named)}, and would save {quote(model.name)} under that "
            "engine's name. Correct --onnx, or take --saveEngine out."
        )
    if "dla_core" in fields and "--allowGPUFallback" not in given:
        _merge(fields, {"flags": {"DIRECT_IO": True}})  # As trtexec: a reformat would need the GPU.
    run_flags = (flag for flag in given if flag in flags.IGNORED and flag != "--onnx")
    options = BuildOptions(profiles=profiles.finish(), **fields)
    return Line(options, tuple(run_flags), tuple(_conflicts(given)), flags_among(words))


def flags_among(words: Sequence[str]) -> tuple[str, ...]:
    """Return the words that are flags of trtexec, with credentials hidden."""
    return tuple(without_secrets(word) for word in words if word.partition("=")[0] in _KNOWN)


def _read(word: str, repeated: bool, profiles: Profiles, base: Path) -> flags.Fields:
    flag, has_value, value = word.partition("=")
    if flag in flags.IGNORED:
        return {}
    if flag in flags.REFUSED:
        raise UsageError(f"The build flag {flag} is not supported. {flags.REFUSED[flag]}")
    if flag not in _KNOWN:
        hint = nearest(flag, _KNOWN) if flag.startswith("-") else "Write each as --flag=VALUE."
        plain = _PLAIN_WORD.match(flag)
        shown = quote(plain[0]) if plain else f"The word that starts with {flag[:3]!r}"
        raise UsageError(f"{shown} is not a flag of trtexec. {hint}")
    if flag in flags.SWITCHES:
        if has_value:
            raise UsageError(f"The build flag {flag} takes no value.")
        return flags.SWITCHES[flag]
    if not value:
        raise UsageError(f"The build flag {flag} needs a value, as in {flag}=VALUE.")
    if flag in Profiles.FLAGS:
        profiles.add(flag, value)
        return {}
    if repeated and not flag.lower().endswith(("plugins", "toserialize")):
        raise UsageError(f"{flag} is given twice. Give it once, with commas between entries.")
    if flag in flags.PATHS:
        return _path(flag, value, base)
    try:
        return flags.VALUED[flag](value)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def _refuse_variables(word: str) -> None:
    if variable := VARIABLE.search(word):
        raise UsageError(
            f"{quote(without_secrets(word))} holds the shell variable {variable[0]}, and no "
            "shell reads these flags. Write its value in its place."
        ) from None


def _path(flag: str, value: str, base: Path) -> flags.Fields:
    if "$" in value or value.count("%") > 1:
        _refuse_variables(f"{flag}={value}")
    if "\0" in value:
        raise UsageError(f"{value!r} is not a path.")
    if "\\" in value and PureWindowsPath(value).anchor:
        raise UsageError(f"{flag}={value} is a Windows path. Give a relative one, or take it out.")
    path = os.path.abspath(base / os.path.expanduser(value.replace("\\", "/")))
    return {name: (path,) if name.startswith("plugins") else path for name in flags.PATHS[flag]}


def _conflicts(given: dict[str, str]) -> Iterator[str]:
    for flag, needed in flags.NEEDS.items():
        if flag in given and needed not in given:
            yield f"{flag} needs {needed}."
    for one, other in flags.EXCLUSIVE:
        # A strongly typed build turns the precision flags off before trtexec compares them.
        if one in given and other in given and not (one == "--fp8" and "--stronglyTyped" in given):
            yield f"{one} and {other} cannot be given together."
    sources = given.get("--tacticSources", "").upper().split(",")
    for source in (each[1:] for each in sources if each[:1] == "+" and f"-{each[1:]}" in sources):
        yield f"--tacticSources turns {source} both on and off."


def _merge(fields: dict[str, Any], more: dict[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, dict):
            value = fields.get(name, {}) | value
        elif name.startswith("plugins"):
            value = tuple(dict.fromkeys((*fields.get(name, ()), *value)))
        fields[name] = value
