"""Turn each build into a model: with `script` if its line is literal, or else with `command`."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from pathlib import Path

from pytest_trt.cli.init.checkout import Paths
from pytest_trt.cli.init.models import Models, plain_name
from pytest_trt.cli.init.proposals import Proposal
from pytest_trt.consumers.triton.names import PLAN
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import quote
from pytest_trt.selection.script_builds import FOLDER, engine_key, is_literal
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project
from pytest_trt.trtexec import parse_words

_ABOUT_BUILDING = re.compile(
    r"(?i)build(er)?|export(er)?|convert(er)?|compile|make|run|main|util(itie)?s|all|to|engines?"
    r"|(onnx2?)?(trt|tensorrt)?|"
)


class BuiltModels:
    def __init__(self, project: Project, models: Models, onnx: list[Path]) -> None:
        self._project, self._models, self._onnx = project, models, Paths(onnx)
        self._seen: set[tuple[object, ...]] = set()
        commands = [each.command for each in project.settings.models.values() if each.command]
        self._commands = set(commands)
        self._programs = {Path(w).name for each in commands for w in re.findall(r"[\w./-]+", each)}

    def add(self, proposals: list[Proposal]) -> None:
        by_file: dict[Path | int, list[Proposal]] = defaultdict(list)
        for index, each in enumerate(proposals):
            file = self._onnx.meant(each.build.onnx, each.folder, self._project.root)
            by_file[file or index].append(each)
        for key, found in by_file.items():
            file = key if isinstance(key, Path) else None
            # A README only repeats what a script does, and its translations repeat the README.
            chosen = [e for e in found if e.program or not e.is_copy or e.file == found[0].file]
            if not (file and self._add_scripted(file, chosen)):
                for each in chosen:
                    self._propose(each, file)

    def _add_scripted(self, file: Path, found: list[Proposal]) -> bool:
        """Add a model for each way that the file is built, if `script` can tell them apart."""
        root, models = self._project.root, self._models
        for script in {each.script for each in found}:
            lines = script.builds_of(file, root) if script else []
            own = [each for each in found if each.script is script]
            if any(line.doubt for line in lines) or [e.build.flags for e in own] != [
                line.flags for line in sorted(lines, key=lambda line: line.call.line)
            ]:
                return False
        if len({each.build.flags for each in found}) == 1:
            engine = found[0].build.engine
            ways = {plain_name(engine if engine.name == PLAN else file): found}
        else:
            ways = {each.build.engine_name: [each] for each in found}
            usable = all(
                name == plain_name(Path(f"{name}.onnx")) and models.is_free(name) for name in ways
            )
            if len(set(map(str.casefold, ways))) < len(found) or not (usable or models.owner(file)):
                return False
        for name, places in ways.items():
            model = models.add(name, file, "onnx")
            model.keys["script"] = self._project.label(places[0].file)
            with contextlib.suppress(UsageError):  # The model's own check says what is wrong.
                model.line = parse_words(places[0].build.flags, root)
            for each in places:
                models.note_engine(model, each.build.engine)
        return True

    def _propose(self, proposal: Proposal, onnx: Path | None) -> None:
        root, build, models = self._project.root, proposal.build, self._models
        engine = engine_key(build, proposal.folder, root)
        # Translations of a README, and the READMEs of examples, repeat a line.
        way = build.flags if proposal.is_copy else proposal.command
        identity = (way, build.onnx.name, build.engine.name if proposal.is_copy else engine)
        if identity in self._seen:
            return
        self._seen.add(identity)
        path = None if FOLDER in engine else absolute(root, engine)
        name = _name(proposal, root)
        owned = next((each for each in (path, onnx) if each and models.owner(each)), None)
        program = proposal.program and proposal.program.name
        is_run = proposal.command in self._commands or program in self._programs
        # One program may build many engines. Only a line that names another one is a new build.
        names_one = path and proposal.script and not proposal.is_copy
        if is_run and not owned and (not names_one or name in self._project.settings.models):
            if onnx:
                models.add(name, onnx, "onnx").is_configured = True
            return
        model = models.add(
            name, owned or onnx or path or proposal.file, "onnx" if onnx else "engine"
        )
        model.keys = {"command": proposal.command, "engine": engine}
        for file in filter(None, (onnx, path)):
            models.by_file.setdefault(file, model)
        if path or is_literal(build.engine.name):
            models.note_engine(model, path or build.engine)
        line = f", line {build.call.line}" if build.call.line else ""
        where = f"{quote(self._project.label(proposal.file))}{line}"
        if onnx and build.doubt:
            where += f", which {build.doubt}"
        copies_flags = proposal.is_copy and not proposal.program
        model.origin = f"A copy of {where}" if copies_flags else f"From {where}"


def _name(proposal: Proposal, root: Path) -> str:
    """Return the name of the engine or the ONNX file or, failing that, of what builds them."""
    build = proposal.build
    files = (Path(str(each).replace(FOLDER, ".")) for each in (build.engine, build.onnx))
    names = [plain_name(file) for file in files if is_literal(file.name)]
    words = re.split(r"[-_.]", proposal.program.stem) if proposal.program else []
    subject = "_".join(word for word in words if not _ABOUT_BUILDING.fullmatch(word))
    names += (
        plain_name(Path(f"{each}.onnx")) for each in (subject, proposal.folder.name, root.name)
    )
    return next((name for name in names if name != "model"), "model")
