"""Read build options from a trtexec command line, as users have it in their scripts."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import Any

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.text import nearest, quote
from pytest_trt.trtexec import flags
from pytest_trt.trtexec.shapes import Profiles

__tracebackhide__ = True

_KNOWN = (
    *flags.SWITCHES,
    *flags.VALUED,
    *flags.PATHS,
    *Profiles.FLAGS,
    *flags.IGNORED,
    *flags.REFUSED,
)
_SHELL = re.compile(r"\d?>.*|&>.*|\|&?|&&?|\|\||;")

_PIECE = re.compile(
    r"""
    (?P<space>
        (?<!\S)\#.*  # A comment.
        | [\\^`][ \t]*\r?\n  # A line continued, on Windows with a caret or a backtick,
        | (?<=\s)\\(?=\s)  # or so before its lines were joined.
        | \xa0  # A web page's space.
    )
    | (?P<end> ;(?!\S) )
    | '[^']*' | "(?:[^"\\]|\\[\s\S])*" | \\.\#?  # What is quoted stays as it is.
    """,
    re.VERBOSE,
)


def _for_shlex(piece: re.Match[str]) -> str:
    return " " if piece["space"] else " ; " if piece["end"] else piece[0]


def _words(text: str) -> list[str]:
    text = re.sub(r"^\s*&&&&.*?#", "", text.lstrip("\ufeff"))  # A line from trtexec's own log.
    try:
        words = shlex.split(_PIECE.sub(_for_shlex, text))
    except ValueError as error:
        raise UsageError(f"The build flags cannot be split into words: {error}.") from None
    program = next(
        (
            i
            for i, w in enumerate(words)
            if not w.startswith("-") and re.search(r"(trtexec|tensorrt_rtx)(\.exe)?$", w)
        ),
        -1,
    )
    if any(word.startswith("--") for word in words[: program + 1]):
        program = -1
    words = words[program + 1 :]
    end = next((i for i, word in enumerate(words) if _SHELL.fullmatch(word)), len(words))
    if any(word.partition("=")[0] in _KNOWN for word in words[end:]):
        raise UsageError(
            f"Build flags follow {words[end]!r}. Give one trtexec command, flags first."
        )
    return words[:end]


def parse_flags(text: str, base: Path | None = None, model: Path | None = None) -> BuildOptions:
    """Return the options in `text`, for `model`, with paths taken from `base`.

    Flags that only concern running or logging are skipped. Any other that we would not honour
    is an error.
    """
    fields: dict[str, Any] = {}
    profiles = Profiles()
    seen: set[str] = set()
    named = ""
    for word in _words(text):
        flag, has_value, value = word.partition("=")
        if flag == "--onnx":
            named = Path(value).name
        if flag in flags.IGNORED:
            continue
        if flag in flags.REFUSED:
            raise UsageError(f"The build flag {flag} is not supported. {flags.REFUSED[flag]}")
        if flag not in _KNOWN:
            hint = nearest(flag, _KNOWN) if flag.startswith("-") else "Write each as --flag=VALUE."
            raise UsageError(f"{quote(flag)} is not a flag of trtexec. {hint}")
        if flag in flags.SWITCHES:
            if has_value:
                raise UsageError(f"The build flag {flag} takes no value.")
            _merge(fields, flags.SWITCHES[flag])
        elif not value:
            raise UsageError(f"The build flag {flag} needs a value, as in {flag}=VALUE.")
        elif flag in Profiles.FLAGS:
            profiles.add(flag, value)
        elif flag in seen and not flag.lower().endswith(("plugins", "toserialize")):
            raise UsageError(f"{flag} is given twice. Give it once, with commas between entries.")
        elif flag in flags.PATHS:
            _merge(fields, _path(flag, value, base or Path.cwd()))
        else:
            try:
                _merge(fields, flags.VALUED[flag](value))
            except ValueError as error:
                raise UsageError(f"{flag}: {error}") from None
        seen.add(flag)
    if model is not None and "save_engine" in fields and named not in ("", model.name):
        raise UsageError(
            f"This line builds {quote(named)}, and would save {quote(model.name)} under that "
            "engine's name. Correct --onnx, or take --saveEngine out."
        )
    if "dla_core" in fields and "--allowGPUFallback" not in seen:
        _merge(fields, {"flags": {"DIRECT_IO": True}})  # As trtexec: a reformat would need the GPU.
    return BuildOptions(profiles=profiles.finish(), **fields)


def _path(flag: str, value: str, base: Path) -> dict[str, Any]:
    if "$" in value:
        raise UsageError(f"{flag}={value} holds a shell variable, and no shell reads these flags.")
    if "\0" in value:
        raise UsageError(f"{value!r} is not a path.")
    path = os.path.abspath(base / os.path.expanduser(value))
    return {name: (path,) if name.startswith("plugins") else path for name in flags.PATHS[flag]}


def _merge(fields: dict[str, Any], more: dict[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, dict):
            value = fields.get(name, {}) | value
        elif name.startswith("plugins"):
            value = tuple(dict.fromkeys((*fields.get(name, ()), *value)))
        fields[name] = value
