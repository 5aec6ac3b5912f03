"""Split a trtexec command into words, as it is pasted from a script, a log or a web page."""

from __future__ import annotations

import re
import shlex

from pytest_trt.facts.base import UsageError
from pytest_trt.trtexec.flags import PATHS, SWITCHES, VALUED
from pytest_trt.trtexec.shapes import Profiles

CONTINUATION = r"[\\^`][ \t]*\r?\n"  # On Windows, with a caret or a backtick.
VARIABLE = re.compile(r"\$(?:\{[^}]*\}?|\([^)]*\)?|(?:env:)?\w+|[@*<$?#!])?|%[\w~]+%?")
_PROGRAM = re.compile(r"(?!-).*(trtexec|tensorrt_rtx)(\.exe|[})%])?", re.IGNORECASE)
_PIECE = re.compile(
    rf"""
    (?P<space>
        (?<!\S)\#.*  # A comment.
        | {CONTINUATION}
        | (?<=\s)[\\^`](?!\S) | [\\^`]\s*\Z  # Likewise, where lines were joined or cut off.
        | \xa0  # A web page's space.
    )
    | (?P<end> (?<!\S)\d> | &?> | && | \|[|&]? | (?:;;?|&)(?!\S) )
    | (?P<separator> \\(?=[\w.]) )  # Of a Windows path. No shell user escapes a letter.
    | '[^']*' | "(?:[^"\\]|\\[\s\S])*" | \\.\#?  # What is quoted stays as it is.
    """,
    re.VERBOSE,
)
_END = "\x1e"  # Marks an operator, since shlex does not tell what was quoted.


def _for_shlex(piece: re.Match[str]) -> str:
    if piece["end"]:
        return f" {_END}{piece[0]} "
    return " " if piece["space"] else r"\\" if piece["separator"] else piece[0]


def split_commands(text: str) -> list[list[str]]:
    """Return the words between the shell's operators."""
    text = re.sub(r"^\s*&&&&.*?#", "", text.lstrip("\ufeff"))  # A line from trtexec's own log.
    try:
        words = shlex.split(_PIECE.sub(_for_shlex, text))
    except ValueError as error:
        raise UsageError(f"The build flags cannot be split into words: {error}.") from None
    commands: list[list[str]] = [[]]
    for word in words:
        if word.startswith(_END):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands


def arguments_of_trtexec(command: list[str]) -> list[str] | None:
    """Return what follows the program's name, or None if the command does not run trtexec."""
    for index, word in enumerate(command):
        if _PROGRAM.fullmatch(word):
            return command[index + 1 :]
        flag = word.partition("=")[0]
        if flag in SWITCHES or flag in VALUED or flag in PATHS or flag in Profiles.FLAGS:
            break  # Skipping to a later name would drop this flag.
    return None
