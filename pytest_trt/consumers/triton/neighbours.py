"""The other models of a repository, and the ensembles among them that depend on one model."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers.source import ConfigError, read_text
from pytest_trt.consumers.triton.names import FILE, UNVERIFIED
from pytest_trt.consumers.triton.repository import ModelFolder
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote

_ENSEMBLE = re.compile(r"""ensemble_scheduling|input_map|["']ensemble["']""")


@dataclass(frozen=True)
class Neighbours:
    """`label` gives the label of a model's config from the model's name."""

    root: Path
    label: Callable[[str], str]
    _read: dict[str, ModelFolder | ConfigError] = field(default_factory=dict)

    @cached_property
    def names(self) -> set[str]:
        return {name.rstrip(os.sep) for name in glob.glob("*/", root_dir=self.root)}

    def get(self, name: str) -> ModelFolder | ConfigError:
        """Return one of `names`, or why its config cannot be read."""
        if name not in self._read:
            try:
                self._read[name] = ModelFolder.read(self.root / name, self.label(name))
            except ConfigError as error:
                self._read[name] = error
        return self._read[name]

    @cached_property
    def _texts(self) -> dict[str, str | ConfigError]:
        """The configs that may be an ensemble's. The others are parsed only when they are run."""
        texts: dict[str, str | ConfigError] = {}
        for name in sorted(n for n in self.names if os.path.lexists(self.root / n / FILE)):
            try:
                text, _ = read_text(self.root / name / FILE, self.label(name), None)
                if _ENSEMBLE.search(text):
                    texts[name] = text
            except ConfigError as error:
                texts[name] = error
        return texts

    @cached_property
    def ensembles(self) -> dict[str, ModelFolder]:
        found = {name: self.get(name) for name in self._texts}
        return {
            name: model
            for name, model in found.items()
            if isinstance(model, ModelFolder) and model.document.config.is_ensemble
        }

    def users_of(self, model: str) -> list[str]:
        """Return the ensembles that run `model`, also through other ensembles.

        One that names no model at all may be meant to.
        """
        users: dict[str, list[str]] = {}
        for name, ensemble in self.ensembles.items():
            steps = ensemble.document.config.steps
            for used in {step.model_name for step in steps if step.model_name} or {model}:
                users.setdefault(used, []).append(name)
        found = [model]
        for name in found:
            found += users.pop(name, ())
        return list(dict.fromkeys(found[1:]))

    def unreadable(self, model: str) -> Iterator[Finding]:
        """Yield what is wrong with the configs that may run `model`, and cannot be read."""
        used = [f"{mark}{name}{mark}" for name in (model, *self.users_of(model)) for mark in "\"'"]
        for name, text in self._texts.items():
            if name == model or not isinstance(error := self.get(name), ConfigError):
                continue
            if isinstance(text, ConfigError):
                message = f"{error}\nIt may be an ensemble that runs {quote(model)}."
                yield replace(error.finding, rule=UNVERIFIED, message=message)
            elif "model_name" not in text or any(word in text for word in used):
                yield error.finding
