"""Find the literal trtexec line that a model's `script` has for it. The script is never run."""

from __future__ import annotations

import filecmp
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import names, quote, toml_string
from pytest_trt.files.reading import read_text
from pytest_trt.selection import script_builds
from pytest_trt.selection.script_builds import BuildCall, is_literal, literal_end
from pytest_trt.selection.script_text import Call, calls_of, kind_of, lines_of
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import load_project
from pytest_trt.trtexec import Line, parse_words

MAX_MIB = 1
_WRAPPER = re.compile(r"\s*(?:(?:function|alias) +([\w-]*trtexec)\b|([\w-]*trtexec) *\(\))")


class Script:
    """`lines` has each command on one line, by the number of its first."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.kind = path, kind_of(path)
        self._takes_arguments = self.kind == "shell" and script_builds.takes_arguments(text)
        self.lines = lines_of(path, self.kind, text)
        self.calls = list(calls_of(self.lines, self.kind))
        self.builds = list(filter(None, map(script_builds.build_of, self.calls)))
        self._unnamed = list(self._wrappers())  # Those whose ONNX file has no literal name.
        self._ending_in: dict[tuple[str, ...], list[BuildCall]] = defaultdict(list)
        self._known_as: dict[tuple[str, ...], list[BuildCall]] = defaultdict(list)
        for build in self.builds:
            known = _known_end(build.onnx)
            (self._known_as[known] if known else self._unnamed).append(build)
            for end in endings(build.onnx) if known else ():
                self._ending_in[end].append(build)

    def _wrappers(self) -> Iterator[BuildCall]:
        for number, line in self.lines.items():
            if wrapper := _WRAPPER.match(line):
                call = re.compile(rf"(?<![\w/-]){wrapper[1] or wrapper[2]} .*--onnx=")
                if any(map(call.search, self.lines.values())):
                    doubt = "has a function or an alias that stands in for trtexec"
                    yield BuildCall(Call(number, ()), ("trtexec",), Path(), Path(), doubt)

    def builds_of(self, onnx: Path, root: Path) -> list[BuildCall]:
        """Return every line that could build this file, the likeliest first."""
        ends = endings(onnx)
        likeliest = next(filter(None, map(self._ending_in.get, ends)), [])
        fitting = (build for end in ends for build in self._known_as.get(end, ()))
        named = list(dict.fromkeys((*likeliest, *fitting)))
        if len(named) > 1:
            named = [
                b for b in named if not _likelier(b.onnx, onnx, root, self.path.parent)
            ] or named
        unnamed = (b for b in self._unnamed if onnx.name.endswith(literal_end(b.onnx.name)))
        return [*named, *unnamed]

    def build_for(self, onnx: Path, model: str, root: Path) -> BuildCall:
        """Return the model's line, or raise if only running the script would tell it."""
        found = self.builds_of(onnx, root)
        if len({build.flags for build in found}) > 1:  # Those of other models are checked as such.
            others = self._models(root) - {model}
            found = [b for b in found if b.doubt or b.engine_name not in others] or found
        if doubted := next((build for build in found if build.doubt), None):
            problem = f"{self.path}, line {doubted.call.line}, {doubted.doubt}."
            if doubted is not found[0]:
                problem += f" It could build {quote(onnx.name)}, as line {found[0].call.line} does."
        elif len({build.flags for build in found}) > 1:
            lines = names(map(str, sorted({build.call.line for build in found})))
            problem = f"{self.path} builds {quote(onnx.name)} in several ways, in lines {lines}."
        elif found:
            return found[0]
        else:
            problem = f"{self.path} has no trtexec line whose --onnx is {quote(onnx.name)}."
        raise UsageError(f"{problem}\n{self._instead(found, root)}")

    def command_key(self, build: BuildCall, start: Path) -> str:
        """Return what runs a build from `start`: this script, a Make target, or else its words."""
        path = Path(os.path.relpath(self.path, start))
        if self.kind == "shell":
            return script_builds.shell_command(path, with_arguments=self._takes_arguments)
        if self.kind == "make":
            return script_builds.make_command(path, build.call.target)
        return script_builds.copied_command(build)

    def _models(self, root: Path) -> set[str]:
        models = load_project(root).settings.models.items()
        return {n for n, each in models if each.script and absolute(root, each.script) == self.path}

    def _instead(self, found: list[BuildCall], root: Path) -> str:
        runnable = self.kind in ("shell", "make")
        unknown = BuildCall(Call(0, ()), ("trtexec", script_builds.ARGUMENTS), Path(), Path(), "")
        build = next((each for each in found if each.engine.name), found[0] if found else unknown)
        command = self.command_key(build, root)
        folder = self.path.parent if self.kind == "make" else root
        engine = script_builds.engine_key(build, folder, root)
        remedy = (
            "`script` reads one literal line. To run the build, write this in its place:\n"
            f"  command = {toml_string(command)}\n"
            f"  engine = {toml_string(engine)}  # The file that the command writes."
        )
        copy = (
            f"\nThat command is a copy. To follow changes, move the line into a shell script that "
            f"both {quote(self.path.name)} and `command` use."
        )
        if not script_builds.is_literal(command):
            copy = f"\nIn it, write each variable's value, and paths from the project's root.{copy}"
        if "trtexec" in "".join(build.words[:1]) and not build.engine.name and found:
            remedy += "\nThe line saves no engine, so add --saveEngine to it."
        return remedy if runnable else remedy + copy


def read(path: Path) -> Script:
    try:
        return _parsed(path, read_text(path, MAX_MIB, errors="replace"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


_parsed = lru_cache(maxsize=16)(Script)  # One script often has the lines of many models.


def endings(path: Path) -> list[tuple[str, ...]]:
    """Return the parts that a path ends in, from all of them down to its name."""
    return [path.parts[start:] for start in range(len(path.parts))]


def _known_end(written: Path) -> tuple[str, ...]:
    """Return the last parts of a path, as far as they are the same wherever the script runs."""
    parts = written.parts
    if written.is_absolute():  # In a container, the first folder may be any of ours.
        parts = parts[2:] or parts[1:]
    plain = itertools.takewhile(lambda p: p not in ("..", "~") and "*" not in p, reversed(parts))
    return tuple(itertools.takewhile(is_literal, plain))[::-1]


def likeness(written: Path, file: Path) -> int:
    """Return how many parts the paths end in alike. Where a script runs from is not known."""
    pairs = zip(reversed(written.parts), reversed(file.parts), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def line_for(script: Path, onnx: Path, model: str, base: Path, *, exact: bool = False) -> Line:
    """With `exact`, the script has to build this very file, and not another one of its name."""
    build = read(script).build_for(onnx, model, base)
    where = f"{script}, line {build.call.line}"
    if exact and (other := _likelier(build.onnx, onnx, base, script.parent)):
        built, ours = (quote(os.path.relpath(path, base)) for path in (other, onnx))
        raise UsageError(f"{where} builds {built}, and the model's `onnx` is {ours}. Change one.")
    try:
        return parse_words(build.flags, base)
    except UsageError as error:
        instead = "Or run the build with `command`, in place of `script`."
        raise UsageError(f"{where}: {error} {instead}") from None


def _likelier(written: Path, onnx: Path, *starts: Path) -> Path | None:
    """Return a file that ends more like the written path than `onnx` does, and is no copy of it."""
    cuts = range(len(written.parts) - likeness(written, onnx))
    paths = (start.joinpath(*written.parts[cut:]) for cut in cuts for start in starts)
    files = list(filter(os.path.isfile, paths))
    if not onnx.is_file() or any(filecmp.cmp(file, onnx) for file in files):
        return None
    return next(iter(files), None)
