"""Find a repository's models, and what builds and serves each of them."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections import defaultdict
from pathlib import Path

from pytest_trt.cli.init.built import BuiltModels
from pytest_trt.cli.init.checkout import Checkout, Paths
from pytest_trt.cli.init.models import GENERIC, Found, Models, plain_name
from pytest_trt.cli.init.proposals import Builders
from pytest_trt.consumers.deepstream import parse as nvinfer_file
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.source import MAX_MIB, ConfigError
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.consumers.triton.repository import ModelFolder
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import names
from pytest_trt.files.headers import read_header
from pytest_trt.files.labels import embedded_labels, read_labels
from pytest_trt.files.reading import read_bounded
from pytest_trt.selection.triton import model_folder
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project
from pytest_trt.trtexec import Line
from pytest_trt.wrappers import tensorrt_llm

_NVINFER = re.compile(rb"^[ \t]*(onnx-file|model-engine-file)\s*[=:]", re.MULTILINE)
_OTHER_BACKEND = re.compile(
    rb"""^[ \t]*(backend|platform) *: *["'](?!tensorrt(_plan)?["'])""", re.M
)
# What is said, once, about all the files of a kind that could not be placed.
_LOOKALIKE = "Left out, since the content is no model: {}."
_NO_MODEL = (
    "Left out, since the model that the nvinfer config names is not here: {}.\n"
    "Export that model, or write a table with its `onnx` and `deepstream`."
)
_SECOND_CONFIG = "Not checked, since the model has another nvinfer config: {}."


class Inventory:
    """`left` says what was seen and could not be placed."""

    def __init__(self, project: Project) -> None:
        self._root, self._label, self._settings = project.root, project.label, project.settings
        self._checkout = checkout = Checkout(project)
        self._models = models = Models(project)
        builders = Builders(checkout)
        self.left = builders.unread
        self._unplaced = defaultdict(list, {_LOOKALIKE: checkout.lookalikes})

        BuiltModels(project, models, checkout.onnx).add(builders.proposals())
        for path in checkout.onnx:  # In a Triton model, an ONNX file is ONNX Runtime's.
            if model_folder(path) is None and path not in models.by_file:
                models.add(plain_name(path), path, "onnx")
        served = {path.parent for path in checkout.files if path.name == FILE}
        served.update(filter(None, map(model_folder, (*checkout.onnx, *checkout.engines))))
        for folder in sorted(served):
            self._add_triton(folder)
        self._add_engines(checkout.engines)
        files = Paths(models.by_file)
        for path in filter(_may_be_for_nvinfer, checkout.files):
            self._add_nvinfer(path, files)
        for model in (each for each in models.all if each.file.name == "model.onnx"):
            folder = model.file.parent  # A Hugging Face model has its class names in its config.
            folder = folder.parent if folder.name == "onnx" else folder
            self._add_labels(model, folder / "config.json")
        for text, paths in self._unplaced.items():
            self.left += [text.format(names(map(self._label, paths), 3))] if paths else []

    @property
    def new(self) -> list[Found]:
        return [m for m in self._models.all if not m.is_configured and "command" not in m.keys]

    @property
    def proposed(self) -> list[Found]:
        """The models with a `command`, but for those whose table already follows their build."""

        def follows(model: Found) -> bool:
            table = self._settings.models.get(model.name)
            return model.is_configured and (table is None or bool(table.command))

        return [
            model for model in self._models.all if "command" in model.keys and not follows(model)
        ]

    def _add_triton(self, folder: Path) -> None:
        models = self._models
        try:
            layout = ModelFolder.read(folder, self._label(folder / FILE))
        except (ConfigError, UsageError) as error:
            if not _has(folder / FILE, _OTHER_BACKEND):
                self.left.append(f"{error} Then run this command again.")
            return
        if not layout.is_tensorrt:
            return
        sources = (models.builder_into(folder), models.by_name.get(folder.name))
        model = next((each for each in sources if each and "triton" not in each.keys), None)
        plans = layout.files() or [layout.file(max(layout.versions, default=1))]
        if model is None:
            model = models.add(folder.name, folder if layout.files() else plans[0], "engine")
            model.is_configured |= any(map(models.owner, (folder, *plans)))
        for plan in plans:
            models.note_engine(model, plan)
        if (folder / FILE).is_file():
            model.keys["triton"] = self._label(folder / FILE)
        if request := _largest_batch(model.line, layout.document.config.max_batch_size):
            model.keys["accepts"] = [request]
        for entry in layout.document.config.output:
            self._add_labels(model, folder / entry.label_filename)

    def _add_labels(self, model: Found, path: Path) -> None:
        """Hold a label file to the snapshot, if the model has no names of its own."""
        if self._checkout.ignores(path):
            return
        with contextlib.suppress(OSError, ValueError):
            read_labels(path)
            if not (model.file.is_file() and embedded_labels(model.file, read_header(model.file))):
                model.keys.setdefault("labels", self._label(path))

    def _add_engines(self, engines: list[Path]) -> None:
        sources: dict[tuple[str, Path | None], list[Found]] = defaultdict(list)
        for file, model in self._models.by_file.items():
            if "onnx" in model.keys and file.suffix.lower() == ".onnx":
                sources[file.stem.casefold(), file.parent].append(model)
                if not GENERIC.fullmatch(file.stem):
                    sources[file.stem.casefold(), None].append(model)
        llms = {path.parent for path in engines if tensorrt_llm.read(path)}
        for folder in sorted(llms):
            self._models.add(folder.name, folder, "engine")
        for path in (path for path in engines if path.parent not in llms):
            # The source is the ONNX model whose name the engine has or starts with.
            stems = [
                path.name[: mark.start()].casefold() for mark in re.finditer("[-_.]", path.name)
            ]
            keys = ((stem, folder) for stem in reversed(stems) for folder in (path.parent, None))
            best = next(filter(None, map(sources.get, keys)), [])
            self._add_engine(path, best[0] if len(best) == 1 else None)

    def _add_engine(self, path: Path, source: Found | None) -> None:
        models = self._models
        around = filter(None, map(models.by_file.get, path.parents))
        builder = models.builder_of(path) or next(around, None)
        model = builder or source
        if model is None:
            models.add(plain_name(path), path, "engine")
        elif not builder and model.keys.keys() <= {"onnx", "engine"}:
            # Nothing says how this engine was built, so it is checked as it is.
            keys = {"engine": self._label(path), "onnx": model.keys["onnx"]}
            if "engine" in model.keys or (models.owner(path) is None and model.is_configured):
                model = models.add(plain_name(path), path, "engine")
            model.keys = keys
            model.is_configured |= models.owner(path) is not None
            models.note_engine(model, path)
        elif "onnx" in model.keys:
            option = shlex.quote(f"--trt-engine={model.name}={self._label(path)}")
            self.left.append(f"To check an engine that is already built, on a GPU, add {option}.")

    def _add_nvinfer(self, path: Path, files: Paths) -> None:
        label = self._label(path)
        try:
            config = NvinferConfig.from_properties(nvinfer_file.read(path, label))
        except (ConfigError, UsageError) as error:
            if "is not an nvinfer config" not in str(error):
                self.left.append(f"{error} Then run this command again.")
            return
        meant = (
            files.meant(Path(name), path.parent) for name in (config.onnx, config.engine) if name
        )
        model = next((self._models.by_file[file] for file in meant if file), None)
        model = model or self._models.builder_of(absolute(path.parent, config.engine))
        if model is None:
            if self._models.owner(path) is None:
                self._unplaced[_NO_MODEL].append(path)
        elif model.keys.setdefault("deepstream", label) != label:
            self._unplaced[_SECOND_CONFIG].append(path)
        else:
            self._add_labels(model, absolute(path.parent, config.labels))


def _may_be_for_nvinfer(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".yml", ".yaml") and _has(path, _NVINFER)


def _has(path: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        return bool(pattern.search(read_bounded(path, MAX_MIB)))
    except OSError:
        return False


def _largest_batch(line: Line, batch: int) -> dict[str, list[int]]:
    """Return a request that Triton serves today, so that a smaller max_batch_size fails."""
    for profile in line.options.profiles if batch > 1 else ():
        request = {name: [batch, *allowed.opt[1:]] for name, allowed in profile.items()}
        if all("*" not in name and profile[name].contains(request[name]) for name in request):
            return request
    return {}
