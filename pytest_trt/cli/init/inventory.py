"""Find a repository's models, and what builds and serves each of them."""

from __future__ import annotations

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_trt.consumers.deepstream import parse as nvinfer_file
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.source import MAX_MIB, ConfigError
from pytest_trt.consumers.triton.names import FILE, PLAN
from pytest_trt.consumers.triton.repository import ModelFolder
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.snapshot import DYNAMIC, POINTS
from pytest_trt.facts.text import escaped, quote
from pytest_trt.files.git import is_ignored
from pytest_trt.files.headers import read_header
from pytest_trt.files.labels import embedded_labels, read_labels
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.files.reading import read_bounded
from pytest_trt.rules.contract.witness import shape_flag
from pytest_trt.selection import scripts
from pytest_trt.selection.sources import files_for
from pytest_trt.selection.triton import model_folder
from pytest_trt.settings.monorepo import Projects, walk
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project
from pytest_trt.trtexec import Line, parse_words, without_secrets
from pytest_trt.wrappers import tensorrt_llm

_GENERIC = re.compile(r"models?|onnx|weights|export|best|\d+", re.IGNORECASE)
_NVINFER = re.compile(rb"^\s*(onnx-file|model-engine-file)\s*[=:]", re.MULTILINE)


@dataclass
class Found:
    """A model, and the keys of its table. `engines` are those that are built from its file."""

    name: str
    file: Path
    keys: dict[str, object]
    line: Line = field(default_factory=Line)
    engines: list[Path] = field(default_factory=list)

    def builds(self, engine: Path) -> bool:
        needed = 3 if model_folder(engine) else 1  # In a Triton model, all are model.plan.
        return any(scripts.likeness(each, engine) >= needed for each in self.engines)


class Inventory:
    """`left` says what was seen and could not be placed."""

    def __init__(self, project: Project) -> None:
        self.models: list[Found] = []
        self.left: list[str] = []
        self._root, self._label = project.root, project.label
        projects = Projects(project)
        inside = walk(project.root, lambda folder: projects.nearest(folder) is project)
        files = [folder / name for folder, names in inside for name in names]
        files = [path for path in files if escaped(path) == str(path)]
        engines = files_for("engine", files)
        onnx = sorted(files_for("onnx", files) - engines)
        served = {path.parent for path in files if path.name == FILE}
        served |= {folder for path in (*onnx, *engines) if (folder := model_folder(path))}

        self._add_scripted(filter(scripts.is_script, files), onnx)
        for path in onnx:  # In a Triton model, an ONNX file is ONNX Runtime's.
            if model_folder(path) is None and all(path != each.file for each in self.models):
                self._add(_plain_name(path), path, "onnx")
        for folder in sorted(served):
            self._add_triton(folder)
        llms = {path.parent for path in engines if tensorrt_llm.read(path)}
        for folder in sorted(llms):
            self._add(folder.name, folder, "engine")
        for path in sorted(path for path in engines if path.parent not in llms):
            self._add_engine(path)
        for path in filter(_may_be_for_nvinfer, files):
            self._add_nvinfer(path)
        for model in (each for each in self.models if each.file.name == "model.onnx"):
            folder = model.file.parent  # A Hugging Face model has its class names in its config.
            folder = folder.parent if folder.name == "onnx" else folder
            self._add_labels(model, folder / "config.json")

    def _add(self, name: str, file: Path, key: str) -> Found:
        taken = {each.name.casefold() for each in self.models}
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        free = next(each for each in names if each.casefold() not in taken)
        self.models.append(Found(free, file, {key: self._label(file)}))
        return self.models[-1]

    def _add_scripted(self, paths: Iterable[Path], onnx: list[Path]) -> None:
        builds: dict[tuple[Path, tuple[str, ...]], list[tuple[Path, scripts.Command]]] = {}
        for script in paths:
            try:
                commands = list(scripts.Script(script).commands())
            except UsageError as error:
                self.left.append(str(error))
                continue
            if not commands and re.search(rb"(?m)^[^#\n]*trtexec.*--onnx", script.read_bytes()):
                self.left.append(f"{self._label(script)} has a trtexec line that cannot be read.")
            for command in commands:
                if file := _meant(command.path("--onnx"), onnx, script.parent, self._root):
                    builds.setdefault((file, command.build_words), []).append((script, command))
                else:
                    self.left.append(
                        f"{self._label(script)}, line {command.line}, builds "
                        f"{quote(str(command.path('--onnx')))}, which is not one file here. "
                        "Export it, and run this command again."
                    )
        for (file, words), places in builds.items():
            engines = [command.path("--saveEngine") for _, command in places]
            alone = sum(other == file for other, _ in builds) == 1
            by_engine = engines[0].name and (not alone or engines[0].name == PLAN)
            model = self._add(_plain_name(engines[0] if by_engine else file), file, "onnx")
            model.engines = engines
            self._set_flags(model, places[0][0], words)

    def _set_flags(self, model: Found, script: Path, words: tuple[str, ...]) -> None:
        """Name the script, so that the gate follows it, unless it has other lines for the file."""
        with contextlib.suppress(UsageError):  # The model's own check says what is wrong.
            model.line = parse_words(words, self._root)
        command = None
        with contextlib.suppress(UsageError):
            command = scripts.command_for(script, model.file, model.name)
        if command and command.build_words == words:
            model.keys["script"] = self._label(script)
        else:
            model.keys["build"] = shlex.join(map(without_secrets, words))
            self.left.append(
                f"{self._label(script)} builds {quote(model.file.name)} in several ways. The flags "
                f"of {quote(model.name)} are a copy, and will not follow a change to the script."
            )

    def _add_triton(self, folder: Path) -> None:
        try:
            layout = ModelFolder.read(folder, self._label(folder / FILE))
        except (ConfigError, UsageError) as error:
            self.left.append(f"{error} Then run this command again.")
            return
        if not layout.is_tensorrt:
            return
        free = [each for each in self.models if "triton" not in each.keys]
        built = (m for m in free if any(p.parent.parent.name == folder.name for p in m.engines))
        model = next(built, None) or next((m for m in free if m.name == folder.name), None)
        plans = layout.files() or [layout.file(max(layout.versions, default=1))]
        model = model or self._add(folder.name, folder if layout.files() else plans[0], "engine")
        model.engines += plans
        if (folder / FILE).is_file():
            model.keys["triton"] = self._label(folder / FILE)
        if request := _largest_batch(model.line, layout.document.config.max_batch_size):
            model.keys["accepts"] = [request]
        for entry in layout.document.config.output:
            self._add_labels(model, folder / entry.label_filename)

    def _add_labels(self, model: Found, path: Path) -> None:
        """Hold a label file to the snapshot, if the model has no names of its own."""
        with contextlib.suppress(OSError, ValueError):
            read_labels(path)
            if not (model.file.is_file() and embedded_labels(model.file, read_header(model.file))):
                model.keys.setdefault("labels", self._label(path))

    def _add_engine(self, path: Path) -> None:
        built = (m for m in self.models if m.builds(path) or m.file in path.parents)
        builder = next(built, None)
        model = builder or self._source_of(path)
        if (
            model
            and not builder
            and model.keys.keys() <= {"onnx", "engine"}
            and not is_ignored(path)
        ):
            # Nothing says how this engine was built, so it is checked as it is.
            keys = {"engine": self._label(path), "onnx": model.keys["onnx"]}
            if model.keys.keys() == {"onnx"}:
                model.keys, model.engines = keys, [path]
            else:
                self._add(_plain_name(path), path, "engine").keys = keys
        elif model is None:
            self._add(_plain_name(path), path, "engine")
        elif "onnx" in model.keys:
            option = shlex.quote(f"--trt-engine={model.name}={self._label(path)}")
            self.left.append(f"To check an engine that is already built, on a GPU, add {option}.")

    def _source_of(self, engine: Path) -> Found | None:
        """Return the ONNX model whose name an engine has or starts with, as m_fp16.engine does."""

        def likeness(model: Found) -> tuple[int, bool]:
            return len(model.file.stem), model.file.parent == engine.parent

        named = [
            model
            for model in self.models
            if "onnx" in model.keys and model.file.suffix.lower() == ".onnx"
            if re.match(rf"{re.escape(model.file.stem)}[-_.]", engine.name, re.IGNORECASE)
            if model.file.parent == engine.parent or not _GENERIC.fullmatch(model.file.stem)
        ]
        best = [model for model in named if likeness(model) == max(map(likeness, named))]
        return best[0] if len({model.file for model in best}) == 1 else None

    def _add_nvinfer(self, path: Path) -> None:
        label = self._label(path)
        try:
            config = NvinferConfig.from_properties(nvinfer_file.read(path, label))
        except (ConfigError, UsageError) as error:
            if "is not an nvinfer config" not in str(error):
                self.left.append(f"{error} Then run this command again.")
            return
        files = [each.file for each in self.models]
        meant = (_meant(Path(name), files, path.parent) for name in (config.onnx, config.engine))
        file, engine = next(filter(None, meant), None), absolute(path.parent, config.engine)
        model = next((m for m in self.models if m.file == file or m.builds(engine)), None)
        if model is None and config.engine and not config.onnx and self._root in engine.parents:
            model = self._add(_plain_name(engine), engine, "engine")
        if model is None:
            self.left.append(f"{label} is for a model that is not here.")
        elif model.keys.setdefault("deepstream", label) != label:
            self.left.append(f"{label} is not checked, since {quote(model.name)} has a config.")
        else:
            if {"onnx", "deepstream"} == model.keys.keys() and (
                flags := _as_nvinfer(model, config)
            ):
                model.keys["build"] = flags
            self._add_labels(model, absolute(path.parent, config.labels))


def _plain_name(path: Path) -> str:
    """Return the file's stem or, for one such as model.onnx, the nearest name that says more."""
    parts = (path.stem, *(folder.name for folder in path.parents[:3]))
    telling = (p for p in parts if re.fullmatch(r"\w[^$%\\]*", p) and not _GENERIC.fullmatch(p))
    return next(filter(str.isprintable, telling), "model")


def _meant(written: Path, files: list[Path], *starts: Path) -> Path | None:
    """Return the one file that a path in a script or a config stands for."""
    exact = (path for start in starts if (path := absolute(start, written)) in files)
    best = max((scripts.likeness(written, file) for file in files), default=0)
    alike = [file for file in dict.fromkeys(files) if scripts.likeness(written, file) == best > 0]
    return next(exact, alike[0] if len(alike) == 1 else None)


def _may_be_for_nvinfer(path: Path) -> bool:
    if path.suffix.lower() not in (".txt", ".yml", ".yaml") or not path.is_file():
        return False
    try:
        return bool(_NVINFER.search(read_bounded(path, MAX_MIB)))
    except OSError:
        return False


def _largest_batch(line: Line, batch: int) -> dict[str, list[int]]:
    """Return a request that Triton serves today, so that a smaller max_batch_size fails."""
    for profile in line.options.profiles if batch > 1 else ():
        request = {name: [batch, *allowed.opt[1:]] for name, allowed in profile.items()}
        if all("*" not in name and profile[name].contains(request[name]) for name in request):
            return request
    return {}


def _as_nvinfer(model: Found, config: NvinferConfig) -> str:
    """Return the shapes that nvinfer builds a model with, if the config tells them."""
    try:
        ((name, shape),) = read_graph(model.file).inputs.items()
    except (OSError, ValueError):
        return ""
    if not shape or shape[0] != DYNAMIC:
        return ""
    sizes = config.dims if config.dims and not config.order else shape[1:]
    if DYNAMIC in sizes:
        return ""
    batches = zip(POINTS, (1, config.batch, config.batch), strict=True)
    return " ".join(shape_flag(point, name, [batch, *sizes]) for point, batch in batches)
