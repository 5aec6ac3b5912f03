"""Find the Python programs that build an engine. They are parsed, and never imported."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.files.reading import read_text
from pytest_trt.selection.scripts import MAX_MIB

_MAY_BUILD = re.compile(r"tensorrt|trt\.Builder|polygraphy|trtexec|torch2trt|format *= *.engine")
_BUILDS = re.compile(
    r"(?:^|\.)(?:(?:trt|tensorrt\w*)\.Builder|build_serialized_network|torch2trt"
    r"|engine_(?:bytes_)?from_network|Engine(?:Bytes)?FromNetwork|torch_tensorrt\.(?:\w+\.)?compile)$"
)
_STARTS_A_PROCESS = re.compile(r"subprocess|os\.system")
_TOOL = re.compile(r"(?:\S*/)?(?:trtexec(?:$| +-)|polygraphy convert)")
_TELLING = re.compile(r"build|export|convert|compile|trt|tensorrt|engine")


@dataclass(frozen=True)
class Program:
    """`engines` are those that its text names. `onnx` is the model, if it names only one."""

    path: Path
    required: tuple[str, ...]  # The arguments that argparse requires, with placeholders.
    onnx: str
    engines: tuple[str, ...]
    function: str = ""  # Of a module that is no program: a call of what builds in it.


def find_programs(files: Iterable[Path]) -> tuple[list[Program], list[Program]]:
    """Return the programs that build, and the modules that build and that no program imports."""
    texts = {}
    for path in files:
        if path.suffix == ".py":
            with contextlib.suppress(OSError):
                texts[path] = read_text(path, MAX_MIB, errors="replace")
    programs, modules, uncalled = {}, {}, {}
    for path, text in texts.items():
        if _MAY_BUILD.search(text) and (tree := _parse(text)):
            starts = bool(_STARTS_A_PROCESS.search(text))
            parts = [part for part in tree.body if _builds(part, starts_processes=starts)]
            if parts and _is_program(tree):
                programs[path] = _program(path, tree)
            elif parts:
                modules[path] = {getattr(part, "name", "") for part in parts}
                public = max(parts, key=_promise)
                uncalled[path] = replace(_program(path, tree), function=_call_of(public))
    callers = _callers(modules, {p: t for p, t in texts.items() if _TELLING.search(p.stem.lower())})
    for caller in callers.values():
        programs.setdefault(caller.path, caller)
    return list(programs.values()), [m for path, m in uncalled.items() if path not in callers]


def _promise(part: ast.stmt) -> tuple[bool, bool, int]:
    """Rank what builds in a module. Of a helper and its caller, the caller mostly comes last."""
    name = getattr(part, "name", "_")
    return not name.startswith("_"), bool(_TELLING.search(name.lower())), part.lineno


def _parse(text: str) -> ast.Module | None:
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError, RecursionError):
        warnings.simplefilter("ignore")  # Such as of an invalid escape.
        return ast.parse(text)
    return None


def _dotted(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _strings(tree: ast.AST) -> Iterator[str]:
    """Yield each string. In an f-string, `{}` stands for a value."""
    pieces = set[ast.AST]()
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            pieces.update(node.values)
            yield "".join(
                str(v.value) if isinstance(v, ast.Constant) else "{}" for v in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in pieces:
            yield node.value


def _builds(part: ast.AST, *, starts_processes: bool) -> bool:
    for call in (node for node in ast.walk(part) if isinstance(node, ast.Call)):
        name = _dotted(call.func)
        if _BUILDS.search(name) or (name.endswith(".export") and "engine" in _strings(call)):
            return True
    if not starts_processes:
        return False
    strings = list(_strings(part))
    return any(map(_TOOL.match, strings)) or {"polygraphy", "convert"} <= set(strings)


def _is_program(tree: ast.Module) -> bool:
    """Return whether running the file does more than define things and set them up."""
    defined = {getattr(part, "name", None) for part in tree.body}
    for part in tree.body:
        if isinstance(part, ast.If) and "__main__" in _strings(part.test):
            return True
        if not isinstance(part, ast.FunctionDef | ast.ClassDef):
            calls = {_dotted(node.func) for node in ast.walk(part) if isinstance(node, ast.Call)}
            if not isinstance(part, ast.Assign | ast.AnnAssign) and calls & defined:
                return True
            if "open" in calls and not defined - {None}:
                return True
            if any(call.endswith((".parse_args", ".write_bytes")) for call in calls):
                return True
            if _builds(part, starts_processes=isinstance(part, ast.Expr)):
                return True
    return False


def _callers(modules: dict[Path, set[str]], texts: dict[Path, str]) -> dict[Path, Program]:
    """Return, for each module, the topmost program that uses what builds in it."""
    homes: dict[tuple[str, str], list[Path]] = {}
    for path, names in modules.items():
        for name in names:
            for home in (path.stem, path.parent.name):  # A package often passes its names on.
                homes.setdefault((home, name), []).append(path)
    found: dict[Path, Program] = {}
    for path in sorted(texts, key=lambda path: len(path.parts)) if modules else ():
        if (tree := _parse(texts[path])) and _is_program(tree):
            for module in (each for use in _uses(tree) for each in homes.get(use, ())):
                found[module] = found.get(module) or _program(path, tree)
    return found


def _uses(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield each name that is taken from a module, after that module's own name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (((node.module or "").rpartition(".")[2], each.name) for each in node.names)
        elif isinstance(node, ast.Attribute):
            yield _dotted(node.value).rpartition(".")[2], node.attr


def _program(path: Path, tree: ast.Module) -> Program:
    words = {word.rpartition("=")[2] for word in _strings(tree) if not re.search(r"\s", word)}
    lines = (text for text in _strings(tree) if _TOOL.match(text))
    words.update(word.rpartition("=")[2] for line in lines for word in line.split())

    named = sorted(word for word in words if Path(word).name[:1].isalnum())
    onnx = [word for word in named if word.lower().endswith(".onnx")]
    # A name may be joined to a folder, as in `out / "m.engine"` or `join(out, "m.engine")`.
    joined = {text for node in ast.walk(tree) if _is_join(node) for text in _strings(node)}
    plans = [word for word in named if word.lower().endswith(PLAN_SUFFIXES)]
    plans = [plan for plan in plans if "{" not in Path(plan).name]
    engines = tuple(f"{{}}/{plan}" if plan in joined else plan for plan in plans)
    return Program(path, tuple(_required(tree)), onnx[0] if len(onnx) == 1 else "", engines)


def _call_of(part: ast.stmt) -> str:
    """Return a call of a function or, for a class, of its method that builds."""
    if isinstance(part, ast.FunctionDef):
        required = part.args.args[: len(part.args.args) - len(part.args.defaults)]
        names = (each.arg.upper() for each in required if each.arg != "self")
        return f"{part.name}({', '.join(names)})"
    methods = (each for each in ast.walk(part) if isinstance(each, ast.FunctionDef))
    building = [m for m in methods if m.name[0] != "_" and _builds(m, starts_processes=True)]
    return ".".join((f"{getattr(part, 'name', 'CLASS')}(ARGUMENTS)", *map(_call_of, building[:1])))


def _is_join(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = _dotted(node.func)
        is_method = name.endswith(("path.join", "joinpath", "with_name"))
        return is_method or (name == "Path" and len(node.args) > 1)
    return isinstance(node, ast.BinOp)


def _required(tree: ast.Module) -> Iterator[str]:
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        names = [name for argument in call.args for name in _strings(argument)]
        if names and _dotted(call.func).endswith(".add_argument"):
            given = {each.arg: getattr(each.value, "value", None) for each in call.keywords}
            name = max(names, key=len)
            placeholder = name.lstrip("-").upper().replace("-", "_")
            if given.get("required") is True:
                yield from (name, placeholder)
            elif not name.startswith("-") and given.get("nargs") not in ("?", "*"):
                yield placeholder
