"""Split a shell script, a batch file, a Makefile, a Dockerfile or a README into its calls.

Nothing here tells what a variable holds, or whether a line runs. Only running it would.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_trt.facts.base import UsageError
from pytest_trt.trtexec.words import CONTINUATION, split_commands

Kind = Literal["shell", "make", "docker", "windows", "document"]

MAX_LINE = 1 << 16
_SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".sh", ".bash"), "shell"),
    **dict.fromkeys((".bat", ".cmd", ".ps1"), "windows"),
    **dict.fromkeys((".md", ".markdown", ".rst"), "document"),
    ".mk": "make",
    ".dockerfile": "docker",
}
_NAMES: dict[str, Kind] = {
    **dict.fromkeys(("makefile", "gnumakefile"), "make"),
    **dict.fromkeys(("dockerfile", "containerfile"), "docker"),
    "readme": "document",
}
_LINE = re.compile(rf"^(?:.*{CONTINUATION})*.*", re.MULTILINE)
_COMMENT = re.compile(r"\s*@?(#|::|rem\s)", re.IGNORECASE)
# A space after the mark, or a comment, ends a command that seems to go on with more flags.
_CUT_OFF = re.compile(r"(?:[\\^`][ \t]+|(?<!\S)#.*[\\^`])\n[ \t]*-")
_MAKE_RULE = re.compile(r"([^\s:=]+)[^:=]*:(?!:?=)")
_CHANGES_FOLDER = re.compile(r"(?:^|[\s(;&@])(?:cd|pushd)\s")
# After one of these words, a program's name is only mentioned.
_MENTIONS = re.compile(
    r"@?(?:echo|printf|which|type|hash|test|\[\[?|ls|cp|mv|rm|ln|chmod|install|make|cd|copy|grep)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Call:
    """The words between two of the shell's operators."""

    line: int
    words: tuple[str, ...]
    target: str = ""  # Of the Makefile's rule that it is in.
    after_cd: bool = False
    is_text: bool = False  # It stands in a string, to which the script may add.


def kind_of(path: Path) -> Kind | None:
    name = path.name.lower()
    named = (kind for start, kind in _NAMES.items() if name.startswith(start))
    kind = _SUFFIXES.get(path.suffix.lower()) or next(named, None)
    if kind is None and not path.suffix and path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as stream:
            return "shell" if re.match(rb"#!.*\b(ba)?sh\b", stream.read(64)) else None
    return kind


def lines_of(path: Path, kind: Kind | None, text: str) -> dict[int, str]:
    """Return each line with those that continue it, by the number of the first."""
    if kind == "docker":  # Docker goes on past a comment or a space in a continued line.
        text = re.sub(r"(?m)^[ \t]*#.*\n(?=[ \t]+\S|-)|\\[ \t]+\n", r"\\\n", text)
    elif kind == "document":
        text = "\n".join(_code_of(text))
    lines, number = {}, 1
    for written in _LINE.findall(text):
        is_data = len(written) > MAX_LINE  # Such as a picture in a README.
        if is_data and re.search("(?i)trtexec|polygraphy|--onnx=", written):
            raise UsageError(f"{path}, line {number}, is over {MAX_LINE:,} characters, the limit.")
        line = "" if is_data else re.sub(rf"{CONTINUATION}|(?<!\S)#.*\n|\n", " ", written)
        if not _COMMENT.match(line):
            if "trtexec" in line.lower() and (cut := _CUT_OFF.search(written)):
                at = number + written.count("\n", 0, cut.start())
                raise UsageError(
                    f"{path}, line {at}: a comment, or a space at the end of the line, ends the "
                    "command here. trtexec does not get the flags below it. Remove it."
                )
            lines[number] = line
        number += written.count("\n") + 1
    return lines


def _code_of(document: str) -> Iterator[str]:
    """Yield each line without its markup. Of prose, that leaves what is between backticks."""
    shown = re.sub(r"<!--[\s\S]*?(?:-->|\Z)", lambda gone: "\n" * gone[0].count("\n"), document)
    fenced = False
    for written in shown.split("\n"):
        line = re.sub(r"^[\s>]*(?:[$!] ?(?=[a-z./]))?", "", written)
        if re.fullmatch(r"(?:```+|~~~+)[^`]*", line):
            fenced = not fenced
            yield ""
        else:
            yield line if fenced else " ; ".join(re.findall(r"`([^`]+)`", line)) or line


def calls_of(lines: dict[int, str], kind: Kind | None) -> Iterator[Call]:
    target, after_cd = "", False
    for number, written in lines.items():
        line = written
        if kind == "make":
            target = rule[1] if (rule := _MAKE_RULE.match(line)) else target
            line = re.sub(r"^\t[\s@+-]*", "", line)
        elif listed := re.fullmatch(r"(?:RUN|CMD|ENTRYPOINT) *\[(.*)\]\s*", line):
            line = re.sub(r'"\s*,\s*"', '" "', listed[1])
        after_cd = (after_cd and kind == "shell") or bool(_CHANGES_FOLDER.search(line))
        for words, is_text in _split(line, is_text=False):
            yield Call(number, words, target, after_cd, is_text)


def _split(line: str, *, is_text: bool) -> Iterator[tuple[tuple[str, ...], bool]]:
    try:
        commands = split_commands(line)
    except UsageError:  # A string that goes on in another line.
        commands, is_text = [re.sub(r"""["'\\]""", " ", line).split()], True
    for words in filter(None, commands):
        if words[-1].count(")") > words[-1].count("("):  # The end of a subshell.
            words[-1] = words[-1].removesuffix(")")
        end = next((at for at, word in enumerate(words) if _only_mentions(words, at)), len(words))
        if end:
            yield tuple(words[:end]), is_text
        for before, word in zip(["", *words], words[:end], strict=False):
            if " " in word.strip() and word != line and re.search("(?i)trtexec|polygraphy", word):
                is_run = re.fullmatch(r"-\w*c", before)  # As in bash -c "trtexec ...".
                yield from _split(word, is_text=is_text or not is_run)


def _only_mentions(words: list[str], at: int) -> bool:
    starts = at == 0 or re.fullmatch(r"if|then|else|do|sudo|RUN|[!{(]|\S*\)", words[at - 1])
    return bool(starts and _MENTIONS.fullmatch(words[at])) or words[at : at + 2] == [
        "command",
        "-v",
    ]
