"""Find tensor names that stand in a caller's file as whole strings, whatever its language."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from pathlib import PurePath

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.rules.contract.pairing import pair_tensors
from pytest_trt.rules.table import RULES

# In these languages, a word with no quotes is a variable, as in `float* output`.
_SCRIPTS = ".go .js .jsx .mjs .cjs .ts .tsx"  # They have strings in backticks too.
_LIKE_C = (
    f"{_SCRIPTS} .c .cc .cpp .cxx .c++ .cu .cuh .h .hh .hpp .hxx .h++ .inc .inl .ipp .tpp .m .mm "
    ".ino .rs .java .kt .kts .scala .cs .fs .swift .dart .zig"
)
_PROGRAMS = f"{_LIKE_C} .py .pyi .pyx .ipynb .vb .lua .rb .php .pl .jl .r .nim .pas .ex .hs"
_AROUND = 200  # How many characters on each side of a name are looked at.
_CODE = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'`])*?"""  # It ends outside any string.
_C_COMMENT = re.compile(rf"{_CODE}(?<![^\s;])(//|/\*(?!.*\*/))")
_COMMENT = re.compile(rf"\s*(//|#(?!\s*define\b|[\[!]))|{_CODE}\s#\s")
# A value with no quotes starts a line, or follows `- `, `key: `, `key=`, `<key>` or part of a list.
# YAML may put an `&anchor` or a `!tag` before it.
_STARTS = re.compile(r"""(^\s*(-\s+)*|(:\s|[=\[,;])\s*|>)([&!][\w!-]*\s+){0,2}$""")
_ENDS = re.compile(r"""\s*($|[,;\]}<]|(?<=\s)#)|["']""")
_IN_A_LIST = re.compile(r"\s*[,;]")
_ARGUMENT = re.compile(
    r"(\S=|\$\{\w+:?-|(^|\s)(-\w[\w-]*|--\w[\w-]*(\s+\w[\w.:]*)*|ENV\s+\w+)\s+)$"
)
_SHAPE = re.compile(r"\s*[:=]\s*(\[\s*-?\d|-?\d+x-?\d)")
_KEYWORDS_ONLY = re.compile(r"(?<!def )\b(run|infer)\(\s*(\w+\s*=[^()]*,\s*)?$")


def taken_away(old: Snapshot, new: Snapshot) -> dict[str, str | None]:
    """Return each name that `new` no longer has, with the tensor's new name if it has one."""
    kept, pairs = {tensor.name for tensor in new.tensors}, pair_tensors(old, new)
    gone = (tensor.name for tensor in old.tensors if tensor.name not in kept)
    return {name: pairs[name].name if name in pairs else None for name in gone}


def whole_strings(text: str, names: Collection[str], suffix: str) -> Iterator[tuple[int, str]]:
    """Yield the line of each of the names that is a whole string in a file with this suffix."""
    spelled = {each: name for name in names for each in (json.dumps(name)[1:-1], name)}
    choices = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    quotes = "\"'`" if suffix.lower() in _SCRIPTS.split() else "\"'"
    is_program = suffix.lower() in _PROGRAMS.split()
    comment = _C_COMMENT if suffix.lower() in _LIKE_C.split() else _COMMENT
    line, counted = 1, 0
    for match in re.finditer(rf"(?<!\w)(?:{choices})(?!\w)", text):
        start, end = match.span()
        line, counted = line + text.count("\n", counted, start), start
        lines = text[max(start - _AROUND, 0) : start]
        before = lines.rpartition("\n")[2]
        after = text[end : end + _AROUND].partition("\n")[0]
        counts = _is_quoted(before, after, quotes) or (
            _is_keyword(lines, after) if is_program else _is_value(before, after)
        )
        if counts and not (len(before) < _AROUND and comment.match(before)):
            yield line, spelled[match[0]]


def language(path: PurePath, text: str) -> str:
    """Return the suffix that says what a file is, also for a template and for a script."""
    if re.match(r"#!.*python", text):
        return ".py"
    return PurePath(path.name.removesuffix(".in")).suffix


def _is_keyword(before: str, after: str) -> bool:
    """Return whether a word is a keyword as in `run(images=x)`, and not `run(command, input=x)`."""
    if not re.match(r"\s*=(?!=)", after):
        return False
    closed = 1
    while closed:
        before, closed = re.subn(r"\([^()]*\)", "", before)
    return bool(_KEYWORDS_ONLY.search(before))


def _is_quoted(before: str, after: str, quotes: str) -> bool:
    """A string inside another one has its quotes escaped. C++ also has `R"(name)"`."""
    if before.endswith('R"('):
        return after.startswith(')"')
    return any(before.endswith(mark) and after.startswith((mark, f"\\{mark}")) for mark in quotes)


def _is_value(before: str, after: str) -> bool:
    """Return whether a word is a whole value or item of a list, in a config or a script."""
    if _SHAPE.match(after):  # A key. With any other value, it is more often a setting's name.
        return not before or before[-1] in " \t=,{\"'"
    if before.endswith(("'", '"')):
        return bool(_IN_A_LIST.match(after))
    if before == "[" and after.startswith("]"):  # The title of a section.
        return False
    if _ARGUMENT.search(before):
        return after[:1].isspace() or bool(_ENDS.match(after))
    return bool(_STARTS.search(before) and _ENDS.match(after))


def outdated(file: str, line: int, name: str, new_name: str | None) -> Finding:
    fate = "is gone" if new_name is None else f"is now called {quote(new_name)}"
    remedy = "Take it out of that file." if new_name is None else f"Write {quote(new_name)} there."
    finding = RULES["caller-outdated"].finding(
        f"{quote(file)}, line {line}, still has {quote(name)}, and that tensor {fate}.",
        tensor=name,
        remedy=f"{remedy} If the string means something else there, waive caller-outdated.",
    )
    return replace(finding, file=file, line=line)
