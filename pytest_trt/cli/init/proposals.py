"""Find what builds a repository's engines, and the `command` that would run each build.

These are read from the text, so they are only proposed. Nothing is run.
"""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_trt.cli.init.checkout import Checkout, Paths
from pytest_trt.cli.init.programs import Program, find_programs
from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.facts.base import UsageError
from pytest_trt.selection import script_builds, scripts
from pytest_trt.selection.script_builds import BuildCall, as_path, from_program, is_literal
from pytest_trt.selection.script_text import Call, kind_of
from pytest_trt.selection.scripts import Script
from pytest_trt.settings.options import absolute

_INTERPRETER = re.compile(r"(?i).*python[\d.]*[})]?|(?:.*/)?(?:ba)?sh|uv|poetry|run|-[uxeE]|source")
_ABOUT_ENGINES = re.compile(r"(?i)engine|trt|tensorrt|\.plan")
_STAND_IN = re.compile(r"(?i)/?\bpath/to(?:/your)?\b")  # As a README writes it.
_TEST = re.compile(r"(?:^|/)(?:tests?/|test_[^/]*$|conftest\.py$)|_test\.py$")


@dataclass(frozen=True)
class Proposal:
    file: Path  # Where the build stands.
    build: BuildCall
    command: str
    folder: Path  # Where the build's paths start.
    program: Path | None = None  # The script or the Python file that does the work.
    script: Script | None = None  # `file`, unless that is Python.

    @property
    def is_copy(self) -> bool:
        """Whether the command repeats a line of a file that cannot be run."""
        return self.script is not None and self.script.kind not in ("shell", "make")


class Builders:
    """`unread` says which files could not be read."""

    def __init__(self, checkout: Checkout) -> None:
        self._root = root = checkout.root
        self.unread: list[str] = []
        files = [p for p in checkout.files if not _TEST.search(p.relative_to(root).as_posix())]
        programs, self._modules = find_programs(files)
        self._programs = {program.path: program for program in programs}
        # A README comes before its translations, and before those of the folders below it.
        self._scripts = list(self._read(sorted(files, key=lambda p: (len(p.parts), len(p.name)))))
        shells = [each.path for each in self._scripts if each.kind == "shell" and each.builds]
        self._runnable = Paths((*self._programs, *shells))
        self._callers: dict[Path, list[Proposal]] = defaultdict(list)
        for script in self._scripts:
            for call in script.calls:
                if (caller := self._caller(script, call)) and caller.program:
                    self._callers[caller.program].append(caller)

    def _read(self, files: list[Path]) -> Iterator[Script]:
        for path in files:
            kind = kind_of(path)
            if kind and (kind != "document" or path.name.lower().startswith("readme")):
                try:
                    yield scripts.read(path)
                except UsageError as error:
                    self.unread.append(str(error).replace(f"{self._root}{os.sep}", "", 1))

    def proposals(self) -> list[Proposal]:
        """Return those that run the repository's own files first, and then the copied lines."""
        found = [each for script in self._scripts for each in self._of_script(script)]
        found += (each for program in self._programs.values() for each in self._of_python(program))
        # Beside a build that can be run as it is, such a module is seldom the one that ships.
        found = found or [each for module in self._modules for each in self._of_python(module)]
        return sorted(found, key=lambda each: each.is_copy and each.program is None)

    def _of_script(self, script: Script) -> Iterator[Proposal]:
        callers = [each for each in self._callers.get(script.path, ()) if _tells_more(each)]
        caller = min(callers, key=lambda each: each.is_copy, default=None)
        for build in script.builds:
            if self._caller(script, build.call):  # That program's own proposal has this line.
                continue
            start = script.path.parent
            is_beside = (start / build.onnx).is_file() and not (self._root / build.onnx).is_file()
            beside = is_beside or script.kind in ("make", "document")
            own = self._proposal(script, build, start if beside else self._root)
            if caller is None:
                yield own
            else:
                told = _filled(build, caller.build)
                yield replace(own, build=told, command=caller.command, folder=caller.folder)

    def _of_python(self, program: Program) -> list[Proposal]:
        path = Path(os.path.relpath(program.path, self._root))
        words = ("python", str(path), *program.required)
        if program.function:
            module = ".".join(path.with_suffix("").parts).removeprefix("src.")
            name = program.function.partition("(")[0]
            words = ("python", "-c", f"from {module} import {name}; {program.function}")
        onnx, engines = as_path(program.onnx), map(as_path, program.engines or ("",))
        own = [BuildCall(Call(0, words), words, onnx, engine, "") for engine in engines]
        callers = self._callers.get(program.path, [])
        if not callers:
            command = shlex.join(words)
            return [Proposal(program.path, each, command, self._root, program.path) for each in own]
        # A README has many examples, and not all of them build an engine.
        chosen = [each for each in callers if not each.is_copy] or [max(callers, key=_weight)]
        return [each for caller in chosen for each in _with_defaults(caller, own)]

    def _caller(self, script: Script, call: Call) -> Proposal | None:
        """Return the call as a proposal, if it runs one of the repository's builders."""
        words = tuple(
            _STAND_IN.sub(script_builds.FOLDER, word) for word in from_program(call.words)
        )
        at = next((at for at, word in enumerate(words) if not _INTERPRETER.fullmatch(word)), None)
        if at is None or call.is_text or (at == 0 and not words[0].startswith("./")):
            return None
        as_module = words[at] == "-m" and len(words) > at + 1
        written = as_path(f"{words[at + 1].replace('.', '/')}.py" if as_module else words[at])
        program = self._runnable.meant(written, script.path.parent, self._root)
        if program is None or program == script.path:
            return None
        folder = self._root
        if script.kind == "make":
            folder = script.path.parent
        elif is_literal(written) and not written.is_absolute():
            starts = (self._root, script.path.parent, *program.parents)
            fitting = (each for each in starts if absolute(each, written) == program)
            if (start := next(fitting, None)) is None or not start.is_relative_to(self._root):
                return None  # It is another file of that name.
            folder = start
        values = [word.rpartition("=")[2] for word in words[at + 1 :]]
        onnx, engine = (
            as_path(next((value for value in values if value.lower().endswith(suffixes)), ""))
            for suffixes in (".onnx", PLAN_SUFFIXES)
        )
        engine = Path("$@") if script.kind == "make" and "$@" in values else engine
        proposal = self._proposal(script, BuildCall(call, words, onnx, engine, ""), folder)
        return replace(proposal, program=program)

    def _proposal(self, script: Script, build: BuildCall, folder: Path) -> Proposal:
        start = self._root if script.kind == "make" or build.call.after_cd else folder
        if script.kind not in ("shell", "make"):  # The command has none of the file's own `cd`.
            start, build = folder, replace(build, call=replace(build.call, after_cd=False))
        command = script.command_key(build, start)
        if start != self._root:
            command = f"cd {shlex.quote(os.path.relpath(start, self._root))} && {command}"
        program = script.path if script.kind == "shell" else None
        return Proposal(script.path, build, command, folder, program, script)


def _tells_more(caller: Proposal) -> bool:
    """Return whether what calls a shell script says how to run it, and needs nothing itself."""
    return script_builds.ARGUMENTS not in caller.command


def _filled(build: BuildCall, other: BuildCall) -> BuildCall:
    """Return a build with the other one's files, where it does not name its own."""

    def better(own: Path, others: Path) -> Path:
        return others if others.name and not (own.name and is_literal(own.name)) else own

    onnx, engine = better(build.onnx, other.onnx), better(build.engine, other.engine)
    return replace(build, onnx=onnx, engine=engine)


def _with_defaults(caller: Proposal, own: list[BuildCall]) -> list[Proposal]:
    """Return a call with the files that its program names, unless an argument may name others."""
    if not all(map(is_literal, caller.build.words[1:])):
        return [caller]
    return [replace(caller, build=_filled(caller.build, each)) for each in own]


def _weight(caller: Proposal) -> tuple[bool, bool]:
    arguments = caller.build.words[2:]
    is_about_engines = bool(_ABOUT_ENGINES.search(" ".join(arguments)))
    return is_about_engines, bool(arguments) and "--help" not in arguments
