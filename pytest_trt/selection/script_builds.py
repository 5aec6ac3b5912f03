"""The calls that build an engine, and the `command` and `engine` keys that would run one."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.selection.script_text import Call
from pytest_trt.trtexec import without_secrets
from pytest_trt.trtexec.words import VARIABLE, arguments_of_trtexec

# What stands in a key for a part that the text does not tell.
ARGUMENTS, FOLDER, TARGET = "ARGUMENTS", "PATH/TO", "TARGET"
# A variable, a command's output, or what xargs or a template fills in.
_OPEN = re.compile(rf"{VARIABLE.pattern}|`[^`]*`?|!\w+!|\{{[^}}]*\}}+")
# The script writes these itself, and a check must not write over them.
_OUTPUTS = ("--saveEngine", "--timingCacheFile")
_BEFORE_A_PROGRAM = re.compile(r"if|then|else|do|sudo|time|exec|eval|RUN|[!{(&]|\w+=.*|\S*\(\)")
_FUNCTION = re.compile(r"(?m)^(?:function +[\w-]+|[\w-]+ *\(\))(?:.*; *\}|[\s\S]*?(?:^\}|\Z))")


@dataclass(frozen=True)
class BuildCall:
    """`doubt` says why the words do not tell the flags. It is empty for a literal trtexec line."""

    call: Call
    words: tuple[str, ...]  # From the program's name on.
    onnx: Path  # As the line writes it, or an empty path.
    engine: Path
    doubt: str

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(w for w in self.words[1:] if w.partition("=")[0] not in ("--onnx", *_OUTPUTS))

    @property
    def engine_name(self) -> str:
        in_triton = self.engine.stem == "model" and self.engine.parent.name.isdecimal()
        return self.engine.parent.parent.name if in_triton else self.engine.stem


def is_literal(text: object) -> bool:
    return not _OPEN.search(str(text))


def literal_end(text: str) -> str:
    """Return what follows the last variable or wildcard."""
    return re.split(r"[*?]", _OPEN.split(text)[-1])[-1]


def from_program(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a call without the keywords and assignments before its program."""
    return tuple(itertools.dropwhile(_BEFORE_A_PROGRAM.fullmatch, words))


def build_of(call: Call) -> BuildCall | None:
    """Return the call as a build, if it may be one."""
    if (arguments := arguments_of_trtexec(list(call.words))) is not None:
        return _of_trtexec(call, call.words[-len(arguments) - 1 :])
    for at, word in enumerate(call.words):
        if re.search(r"polygraphy[})]?$", word, re.IGNORECASE):
            return _of_polygraphy(call, ("polygraphy", *call.words[at + 1 :]))
    words = from_program(call.words)
    onnx, engine = _value(words, "--onnx"), _value(words, "--saveEngine")
    if not onnx.name or words[0].startswith("-"):
        return None
    if engine.name or (not is_literal(words[0]) and words[1:] and words[1].startswith("--")):
        return BuildCall(call, words, onnx, engine, _variable_in(words) or "does not call trtexec")
    return None


def _of_trtexec(call: Call, words: tuple[str, ...]) -> BuildCall | None:
    onnx = _value(words, "--onnx")
    doubt = _variable_in(words) or ("has trtexec in a string" if call.is_text else "")
    may_get_one = doubt and any(word.startswith("-") or not is_literal(word) for word in words[1:2])
    if not onnx.name and (not may_get_one or _value(words, "--loadEngine").name):
        return None
    if "*" in str(onnx):
        doubt = doubt or "has a wildcard in --onnx"
    return BuildCall(call, ("trtexec", *words[1:]), onnx, _value(words, "--saveEngine"), doubt)


def _of_polygraphy(call: Call, words: tuple[str, ...]) -> BuildCall | None:
    split = [part for word in words for part in re.split(r"(?<=[a-z])=", word, maxsplit=1)]
    after = dict(itertools.pairwise(split))
    engine = None
    if words[1:2] == ("run",):
        engine = after.get("--save-engine")
    elif words[1:2] == ("convert",) and (output := after.get("-o") or after.get("--output")):
        by_name = "onnx" if output.lower().endswith(".onnx") else "trt"
        engine = output if after.get("--convert-to", by_name) == "trt" else None
    if engine is None:
        return None
    onnx = next((word for word in words if word.lower().endswith(".onnx")), "")
    return BuildCall(call, words, as_path(onnx), as_path(engine), "builds with Polygraphy")


def _variable_in(words: tuple[str, ...]) -> str:
    shown = (_OPEN.search(w) and (_OPEN.search(without_secrets(w)) or [""]) for w in words)
    found = next(filter(None, shown), None)
    return "" if found is None else f"has the variable {found[0]}" if found[0] else "has a variable"


def _value(words: tuple[str, ...], flag: str) -> Path:
    return as_path(next((w.partition("=")[2] for w in words if w.startswith(f"{flag}=")), ""))


def as_path(written: str) -> Path:
    return Path(PureWindowsPath(written).as_posix())


def shell_command(script: Path, *, with_arguments: bool) -> str:
    path = f"./{script}" if str(script).startswith("-") else str(script)
    return shlex.join(["bash", path, *([ARGUMENTS] if with_arguments else [])])


def takes_arguments(script: str) -> bool:
    """Return whether a shell script uses a first argument that has no default."""
    return bool(re.search(r"(?m)^[^#'\n]*\$(?:1|\{1(?!:?[-=]))", _FUNCTION.sub("", script)))


def make_command(makefile: Path, target: str) -> str:
    words = ["make", *(["-C", str(makefile.parent)] if makefile.parent.name else [])]
    words += [] if makefile.name.lower() in ("makefile", "gnumakefile") else ["-f", makefile.name]
    words += [target if target and not re.search("[$%]", target) else TARGET]
    # Make skips a file that is up to date, and the gate needs one that this run wrote.
    return shlex.join(words + ["--always-make"] * target.lower().endswith(PLAN_SUFFIXES))


def copied_command(build: BuildCall) -> str:
    words = map(without_secrets, build.words) if build.words[0] == "trtexec" else build.words
    return " ".join(shlex.quote(word) if is_literal(word) else f'"{word}"' for word in words)


def engine_key(build: BuildCall, folder: Path, root: Path) -> str:
    """Return the file that a build writes, if it starts in `folder`."""
    engine, after_cd = build.engine, build.call.after_cd
    if str(engine) == "$@" and "%" not in build.call.target:
        engine = Path(build.call.target)
    if not engine.name or not is_literal(engine.name):
        suffix = engine.suffix if engine.suffix.lower() in PLAN_SUFFIXES else ""
        return f"{FOLDER}/ENGINE{suffix}"
    if engine.is_absolute() and is_literal(engine) and FOLDER not in str(engine):
        return str(engine)
    if after_cd or not is_literal(engine) or FOLDER in str(engine):
        return f"{FOLDER}/{engine.name}"
    return os.path.relpath(folder / engine, root)
