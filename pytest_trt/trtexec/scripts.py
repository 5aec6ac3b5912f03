"""Find the trtexec commands in a shell script, a batch file, a Makefile or a Dockerfile.

Nothing is run. A variable is filled in only where the script plainly gives it one value.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import quote
from pytest_trt.trtexec import Line, parse_words
from pytest_trt.trtexec.words import CONTINUATION, arguments_of_trtexec, split_commands

MAX_BYTES = 1 << 20
# The script writes these itself, and a check must not write over them.
_OUTPUTS = ("--saveEngine", "--timingCacheFile")
_COMMAND = re.compile(rf"^(?:.*{CONTINUATION})*.*", re.MULTILINE)
_SHELL_ASSIGNMENT = re.compile(
    r"""(?:export |readonly |set |ARG |ENV )?(\w+)=("[^"]*"|'[^']*'|[^\s"';&|]*)\s*(?:\#.*)?"""
)
_MAKE_ASSIGNMENT = re.compile(r"(?:export )?(\w+) *[:?]?= *([^#]*?)\s*(?:\#.*)?")
_ANY_ASSIGNMENT = re.compile(r"(?<![\w-])(\w+) *[:?+]?=|\b(?:for|read(?: -\w+)*) (\w+)")
_USE = re.compile(r"\$(\w+)|\$[{(](\w+)(?::?[-=]([^})$]*))?[})]|%(\w+)%")


@dataclass(frozen=True)
class Command:
    line: int
    words: tuple[str, ...]

    def path(self, flag: str) -> Path:
        """Return a flag's file as the script writes it, or an empty path."""
        values = (word.partition("=")[2] for word in self.words if word.startswith(f"{flag}="))
        return Path(PureWindowsPath(next(values, "")).as_posix())

    @property
    def build_words(self) -> tuple[str, ...]:
        return tuple(w for w in self.words if w.partition("=")[0] not in ("--onnx", *_OUTPUTS))


def is_script(path: Path) -> bool:
    name = path.name.lower()
    return name.startswith(("makefile", "dockerfile")) or name.endswith(
        (".sh", ".bash", ".mk", ".bat", ".cmd", ".ps1", ".dockerfile")
    )


def commands_in(script: Path) -> Iterator[Command]:
    """Yield each command that builds from an ONNX file."""
    try:
        with script.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{script} cannot be read: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise UsageError(f"{script} is over {MAX_BYTES >> 20} MiB, the limit for a script.")
    is_makefile = re.search(r"^makefile|\.mk$", script.name, re.IGNORECASE)
    assignment = _MAKE_ASSIGNMENT if is_makefile else _SHELL_ASSIGNMENT
    values: dict[str, str | None] = {}  # None where only running the script would tell.
    number = 1
    for written in _COMMAND.findall(text):
        line = _filled(re.sub(CONTINUATION, " ", written), values)
        if plain := assignment.fullmatch(line):  # Not indented, so under no condition.
            values[plain[1]] = re.sub(r"""^(["'])(.*)\1$""", r"\2", plain[2])
        elif not re.match(r"\s*@?(#|::|rem\s|echo\s)", line, re.IGNORECASE):
            values |= dict.fromkeys(map("".join, _ANY_ASSIGNMENT.findall(line)))
            yield from _builds(line, number) if "--onnx=" in line else ()
        number += written.count("\n") + 1


def _filled(line: str, values: dict[str, str | None]) -> str:
    def value(use: re.Match[str]) -> str:
        known = values.get(use[1] or use[2] or use[4], use[3])
        return use[0] if known is None or len(known) > 4096 else known

    return _USE.sub(value, line)


def _builds(line: str, number: int) -> Iterator[Command]:
    try:
        commands = split_commands(line)
    except UsageError:  # A string of several lines, such as a text of help.
        return
    for words in filter(None, map(arguments_of_trtexec, commands)):
        if (command := Command(number, tuple(words))).path("--onnx").name:
            yield command


def likeness(written: Path, file: Path) -> int:
    """Return how many parts the paths end in alike. Where a script runs from is not known."""
    pairs = zip(reversed(written.parts), reversed(file.parts), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def line_for(script: Path, onnx: Path, model: str, base: Path) -> Line:
    command = command_for(script, onnx, model)
    try:
        return parse_words(command.build_words, base)
    except UsageError as error:
        raise UsageError(f"{script}, line {command.line}: {error}") from None


def command_for(script: Path, onnx: Path, model: str) -> Command:
    """Return the script's command for an ONNX file. Of several, the engine's name picks one."""
    scored = [(likeness(c.path("--onnx"), onnx), c) for c in commands_in(script)]
    best = max((score for score, _ in scored), default=0)
    found = [command for score, command in scored if score == best > 0]
    found = [command for command in found if command.path("--saveEngine").stem == model] or found
    if len({command.build_words for command in found}) != 1:
        lines = " and ".join(str(command.line) for command in found)
        problem = f"lines {lines} differ" if found else "no trtexec line has that --onnx"
        raise UsageError(
            f"{script} does not tell how {quote(onnx.name)} is built: {problem}. Give the flags "
            "in `build`, in place of `script`."
        )
    return found[0]
