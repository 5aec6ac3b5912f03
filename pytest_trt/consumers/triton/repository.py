"""A model's folder in a Triton repository: its backend, its versions and the files that load."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.consumers.source import Source
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.entries import string
from pytest_trt.consumers.triton.names import FILE, OTHER_MODELS, PLAN, PLAN_SUFFIXES
from pytest_trt.consumers.triton.parse import read
from pytest_trt.consumers.triton.versions import version_of
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote

_LIKE_A_VERSION = re.compile(r"(v|ver|version)?[-_.]?[0-9][0-9.]*|latest", re.IGNORECASE)


def _inside(folder: Path, pattern: str) -> list[Path]:
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder))]


def plans(folder: Path, pattern: str = "*/*") -> list[Path]:
    found = _inside(folder, pattern)
    return [path for path in found if path.suffix.lower() in PLAN_SUFFIXES and not path.is_dir()]


def version_folders(folder: Path) -> list[Path]:
    return [path for path in _inside(folder, "*/") if path.name.isdecimal()]


def is_model_folder(folder: Path) -> bool:
    versions = version_folders(folder)
    return bool(versions) and (
        (folder / FILE).is_file() or any(os.path.lexists(version / PLAN) for version in versions)
    )


@dataclass(frozen=True)
class ModelFolder:
    folder: Path
    document: Document

    @classmethod
    def read(cls, folder: Path, label: str) -> ModelFolder:
        """`label` is that of the folder's config, which need not exist."""
        if os.path.lexists(folder / FILE):
            return cls(folder, read(folder / FILE, label))
        return cls(folder, Document(Config(), Source(label)))

    @property
    def _config(self) -> Config:
        return self.document.config

    @property
    def _first_files(self) -> set[str]:
        """What Triton guesses the backend from: the first folder by name, whatever the policy."""
        first = _inside(self.folder, "*/")[:1]
        return {path.name for folder in first for path in _inside(folder, "*")}

    @property
    def is_tensorrt(self) -> bool:
        """Whether the model is meant for TensorRT, even if Triton would fail to see that."""
        config = self._config
        if config.backend or config.platform:
            return not config.is_for_another_backend
        files = {config.default_model_filename} - {""} or self._first_files
        return PLAN in files or (not files & OTHER_MODELS and bool(plans(self.folder)))

    @property
    def _present(self) -> dict[int, Path]:
        numbered = ((version_of(p.name), p) for p in reversed(_inside(self.folder, "*/")))
        return {number: path for number, path in numbered if number is not None}

    @property
    def has_misnamed_versions(self) -> bool:
        """Whether it has folders such as v1 or 01, and none that Triton takes for a version."""
        folders = (path.name for path in _inside(self.folder, "*/"))
        return not self._present and any(map(_LIKE_A_VERSION.fullmatch, folders))

    @property
    def versions(self) -> list[int]:
        """The versions that the policy loads."""
        return self._config.version_policy.select(self._present)

    def file(self, version: int, gpu: str | None = None) -> Path:
        """Return the file that Triton picks on a GPU of that compute capability."""
        config = self._config
        name = config.cc_model_filenames.get(gpu or "", config.default_model_filename) or PLAN
        if config.enables("enable_multi_device") and config.enables(
            "multi_device_per_rank_engines"
        ):
            name += ".rank0"
        return Path(os.path.normpath(self.folder / str(version) / name))

    def _candidates(self, version: int) -> list[Path]:
        gpus = (None, *sorted(self._config.cc_model_filenames))
        return list(dict.fromkeys(self.file(version, gpu) for gpu in gpus))

    def files(self) -> list[Path]:
        """Return the files that Triton picks on some GPU or, where it finds none, what is there."""
        found: list[Path] = []
        # With no config here, the one that is deployed may have any policy.
        for version in self.versions if (self.folder / FILE).exists() else sorted(self._present):
            picked = [path for path in self._candidates(version) if os.path.lexists(path)]
            found += picked or plans(self._present[version], "*")
        return found or plans(self.folder) or plans(self.folder, "*")

    @property
    def depends_on_gpu(self) -> bool:
        return bool(self._config.cc_model_filenames)

    def picked_instead(self, path: Path, gpu: str) -> Path | None:
        """Return the file that Triton loads on `gpu`, if `path` is the one for other GPUs."""
        for version in self.versions:
            picked = self.file(version, gpu)
            if path in self._candidates(version) and path != picked and picked.exists():
                return picked
        return None

    def judge_name(self) -> Iterator[Finding]:
        if self._config.name not in ("", self.folder.name):
            yield self.document.source.finding(
                "triton-layout-invalid",
                ("name",),
                f"the model is called {quote(self._config.name)}, and its folder "
                f"{quote(self.folder.name)}.",
                f"Write name: {string(self.folder.name)}",
            )

    def judge_versions(self, *, auto_complete: bool) -> Iterator[Finding]:
        """Judge what a model of any backend needs: a config, and a version to load."""
        if not auto_complete and not (self.folder / FILE).exists():
            remedy = "Write it. For a plan, pytest-trt triton generate prints one."
            message = "it is missing, and auto-complete is off."
            yield self.document.source.finding("triton-layout-invalid", (), message, remedy)
        if not self.versions:
            yield self._no_version()

    def judge_files(self, gpu: str | None, *, auto_complete: bool) -> Iterator[Finding]:
        """`gpu` is the compute capability that the model is served on, if that is known."""
        config, finding = self._config, self.document.source.finding
        rule, versions = "triton-layout-invalid", self.versions
        yield from self.judge_versions(auto_complete=auto_complete)
        yield from self._stray_configs()
        if not versions:
            return
        missing = [found for version in versions if (found := self._missing_file(version, gpu))]
        yield from missing
        if not (missing or config.backend or config.platform or config.default_model_filename) and (
            PLAN not in self._first_files
        ):
            message = f"no backend is named, and the first folder by name holds no {PLAN}."
            yield finding(rule, (), message, 'Write platform: "tensorrt_plan"')
        yield from self._passed_over(gpu)

    def _stray_configs(self) -> Iterator[Finding]:
        """With no config, auto-complete serves the model, and nothing shows that one was meant."""
        if os.path.lexists(self.folder / FILE):
            return
        for folder in (self.folder, *self._present.values()):
            for path in _inside(folder, "*"):
                if re.search(r"^config\.pb|\.pbtxt$", path.name, re.IGNORECASE):
                    stray = quote(os.path.relpath(path, self.folder.parent))
                    yield self.document.source.finding(
                        "consumer-setting-misleading",
                        (),
                        f"it is missing, and Triton does not read {stray}.",
                        f"Save that as {quote(f'{self.folder.name}/{FILE}')}.",
                    )

    def _no_version(self) -> Finding:
        present = sorted(self._present)
        message = f"{quote(self.folder.name)} has no version folder."
        remedy = f"Put the plan at {quote(f'{self.folder.name}/1/{self.file(1).name}')}."
        if self._config.is_ensemble:
            message += " Git does not keep an empty folder."
            remedy = f"Add a file such as {quote(f'{self.folder.name}/1/.gitkeep')}."
        elif self._config.is_for_another_backend:
            remedy = f"Put the model's files into {quote(f'{self.folder.name}/1')}."
        if self.has_misnamed_versions:
            message += " Its name has to be a number alone, such as 1."
        if present or self._config.version_policy.is_empty:
            listed = f" {names(map(str, present))}" if present else ""
            message = f"version_policy selects none of the versions{listed}."
            remedy = "Write version_policy { latest { num_versions: 1 } }"
        place = ("version_policy",)
        return self.document.source.finding("triton-layout-invalid", place, message, remedy)

    def _missing_file(self, version: int, gpu: str | None) -> Finding | None:
        wanted = self.file(version, gpu)
        if wanted.exists() or (gpu is None and any(map(Path.exists, self._candidates(version)))):
            return None
        key = "cc_model_filenames" if gpu in self._config.cc_model_filenames else None
        where = quote(os.path.relpath(wanted, self.folder.parent))
        message = f"Triton looks for {where}, which is not there."
        remedy = "Put the plan there."
        folder = self._present[version]
        if folder.name != str(version):
            message += f" It takes the folder {quote(folder.name)} for version {version}."
            remedy = f"Rename that folder to {version}, or move it out of the model's."
        elif os.path.lexists(wanted):
            message = f"Triton looks for {where}, which is a link to nothing."
        elif not key and not self.depends_on_gpu and (there := plans(folder, "*")):
            remedy = f"Rename the plan, or write default_model_filename: {string(there[0].name)}"
        place = (key or "default_model_filename",)
        return self.document.source.finding("triton-layout-invalid", place, message, remedy)

    def _passed_over(self, served_on: str | None) -> Iterator[Finding]:
        rule, finding = "consumer-setting-misleading", self.document.source.finding
        present = self._present.values()
        if skipped := sorted(
            {p.parent.name for p in plans(self.folder) if p.parent not in present}
        ):
            message = f"Triton takes {names(skipped)} for no version, and ignores the plans there."
            yield finding(rule, (), message, "Name a version's folder by its number alone.")
        specific = self._config.version_policy.specific
        if (
            absent := [str(v) for v in specific.versions if v not in self._present]
            if specific
            else []
        ):
            remedy = f"Write versions: [ {', '.join(map(str, self.versions))} ]"
            message = f"version {names(absent)} has no folder, and is not served."
            yield finding(rule, ("version_policy", "specific"), message, remedy)
        for gpu in sorted(self._config.cc_model_filenames):
            place = ("cc_model_filenames", gpu)
            if not re.fullmatch(r"[1-9][0-9]*\.[0-9]", gpu):
                message = f"{string(gpu)} is not a compute capability, so its file is never picked."
                yield finding(rule, place, message, 'Write the key in the form of "8.6".')
            elif lacking := [
                str(version)
                for version in self.versions
                if not self.file(version, gpu).exists()
                and not self._missing_file(version, served_on)
            ]:
                message = (
                    f"version {names(lacking)} has no {quote(self.file(0, gpu).name)}, and does "
                    f"not load on a GPU of compute capability {gpu}."
                )
                yield finding(rule, place, message, "Add the file, or take the entry out.")
