"""Find the trtexec commands in a shell script, a batch file, a Makefile or a Dockerfile.

The script is read, and never run.
"""

from __future__ import annotations

import filecmp
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import quote
from pytest_trt.files.reading import read_text
from pytest_trt.trtexec import Line, parse_words
from pytest_trt.trtexec.variables import Variables, hide_arguments
from pytest_trt.trtexec.words import CONTINUATION, VARIABLE, arguments_of_trtexec, split_commands

MAX_MIB = 1
# The script writes these itself, and a check must not write over them.
_OUTPUTS = ("--saveEngine", "--timingCacheFile")
_COMMAND = re.compile(rf"^(?:[ \t]*\w+\+?=\([^()]*\)|(?:.*{CONTINUATION})*).*", re.MULTILINE)
_NO_COMMAND = re.compile(r"\s*@?(#|::|rem\s|echo\s)", re.IGNORECASE)
# A space after the mark, or a comment, ends a command that seems to go on with more flags.
_CUT_OFF = re.compile(r"(?:[\\^`][ \t]+|(?<!\S)#.*[\\^`])\n[ \t]*-")
_WRAPPER = re.compile(r"\s*(?:(?:function|alias) +([\w-]*trtexec)\b|([\w-]*trtexec) *\(\))")
_MAKE_RULE = re.compile(r"([^\s:=]+) *:(?!=) *(\S*)")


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


class Script:
    """`lines` has each command on one line, by the number of its first."""

    def __init__(self, path: Path) -> None:
        try:
            text = read_text(path, MAX_MIB, errors="replace")
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
        name = path.name.lower()
        self._of_make = name.startswith("makefile") or name.endswith(".mk")
        if "dockerfile" in name:  # Docker goes on past a comment or a space in a continued line.
            text = re.sub(r"(?m)^[ \t]*#.*\n(?=[ \t]+\S|-)|\\[ \t]+\n", r"\\\n", text)
        self.lines = dict(_lines(path, hide_arguments(text)))
        _refuse_wrappers(path, self.lines)
        self.variables = Variables(list(self.lines.values()), of_make=self._of_make)

    def commands(self) -> Iterator[Command]:
        """Yield each command that builds from an ONNX file."""
        # With no arguments, a script passes none on.
        automatic = {} if self._of_make else {'"$@"': ""}
        for number, written in self.lines.items():
            line = self.variables.filled(written)
            if self._of_make and (rule := _MAKE_RULE.match(line)):
                automatic = {"$@": rule[1], "$<": rule[2]}
            for use, value in automatic.items():
                line = line.replace(use, value)
            yield from _builds(line, number)


def _refuse_wrappers(script: Path, lines: dict[int, str]) -> None:
    for number, line in lines.items():
        if wrapper := _WRAPPER.match(line):
            call = re.compile(rf"(?<![\w/-]){wrapper[1] or wrapper[2]} .*--onnx=")
            if any(map(call.search, lines.values())):
                raise UsageError(
                    f"{script}, line {number}: a function or an alias stands in for trtexec, and "
                    "may add flags. Call trtexec itself, or give the flags in `build`."
                )


def _lines(script: Path, text: str) -> Iterator[tuple[int, str]]:
    """Yield each command as one line, with the number of its first."""
    number = 1
    for written in _COMMAND.findall(text):
        line = re.sub(rf"{CONTINUATION}|(?<!\S)#.*\n|\n", " ", written)
        if not _NO_COMMAND.match(line):
            is_array = re.match(r"\s*\w+\+?=\(", line)
            if "--onnx=" in line and not is_array and (cut := _CUT_OFF.search(written)):
                at = number + written.count("\n", 0, cut.start())
                raise UsageError(
                    f"{script}, line {at}: a comment, or a space at the end of the line, ends the "
                    "command here. trtexec does not get the flags below it. Remove it."
                )
            yield number, line
        number += written.count("\n") + 1


def _builds(line: str, number: int) -> Iterator[Command]:
    if "--onnx=" not in line:
        return
    if listed := re.fullmatch(r"(?:RUN|CMD|ENTRYPOINT) *\[(.*)\]\s*", line):
        line = re.sub(r'"\s*,\s*"', '" "', listed[1])
    try:
        commands = split_commands(line)
    except UsageError:  # A string of several lines, such as a text of help.
        return
    for words in commands:
        command = Command(number, tuple(arguments_of_trtexec(words) or ()))
        if command.path("--onnx").name:
            yield command
        for option, script in itertools.pairwise(words):  # As in bash -c "trtexec ...".
            yield from _builds(script, number) if re.fullmatch(r"-\w*c", option) else ()


def likeness(written: Path, file: Path) -> int:
    """Return how many parts the paths end in alike. Where a script runs from is not known."""
    pairs = zip(reversed(written.parts), reversed(file.parts), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def line_for(script: Path, onnx: Path, model: str, base: Path, *, exact: bool = False) -> Line:
    """With `exact`, the script has to build this very file, and not another one of its name."""
    command = command_for(script, onnx, model)
    where = f"{script}, line {command.line}"
    if exact and (other := _likelier(command.path("--onnx"), onnx, base, script.parent)):
        built, ours = (quote(os.path.relpath(path, base)) for path in (other, onnx))
        raise UsageError(f"{where} builds {built}, and the model's `onnx` is {ours}. Change one.")
    try:
        return parse_words(command.build_words, base)
    except UsageError as error:
        instead = "Or give the flags in the model's `build`, in place of `script`."
        if any(map(VARIABLE.search, command.build_words)):
            instead += " Only a variable that the script assigns exactly once is filled in."
        raise UsageError(f"{where}: {error} {instead}") from None


def _likelier(written: Path, onnx: Path, *starts: Path) -> Path | None:
    """Return a file that ends more like the written path than `onnx` does, and is no copy of it."""
    cuts = range(len(written.parts) - likeness(written, onnx))
    paths = (start.joinpath(*written.parts[cut:]) for cut in cuts for start in starts)
    files = list(filter(os.path.isfile, paths))
    if not onnx.is_file() or any(filecmp.cmp(file, onnx) for file in files):
        return None
    return next(iter(files), None)


def command_for(script: Path, onnx: Path, model: str) -> Command:
    """Return the script's command for an ONNX file. Of several, the engine's name picks one."""
    scored = [(likeness(c.path("--onnx"), onnx), c) for c in Script(script).commands()]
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
