"""`verify`: an engine is the one that passed, and this machine suits it.

It runs as a program starts. So it imports little, and never pytest, TensorRT or CUDA.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from pytest_trt.facts.base import Record, StrPath, UsageError
from pytest_trt.facts.findings import Blocked, Finding, Gap, has_error
from pytest_trt.facts.manifest import InstalledTensorRT, Manifest, ThisMachine
from pytest_trt.facts.text import names, quote
from pytest_trt.files import manifests, snapshots
from pytest_trt.files.headers import read_header
from pytest_trt.files.pointers import lfs_pointer
from pytest_trt.files.reading import refuse_url
from pytest_trt.reports.text import inert, render_findings
from pytest_trt.rules.failures.load import version_parts
from pytest_trt.rules.manifest import contents, machine
from pytest_trt.rules.manifest.callers import judge_caller
from pytest_trt.rules.manifest.lookup import manifests_of
from pytest_trt.rules.table import COULD_NOT_CHECK, RULES
from pytest_trt.runtime.machine import libraries_for, surveying

_Events = Iterator[Finding | Gap | str]  # Text says what was found to be right.


class Verification(Record, frozen=True):
    """What `verify` has found. It is true if `status`, the command's exit status, is 0."""

    status: int
    verified: tuple[str, ...]
    findings: tuple[Finding, ...]
    not_verified: tuple[Gap, ...]

    def __bool__(self) -> bool:
        return self.status == 0

    def __str__(self) -> str:
        gaps = (inert(f"Not verified: {gap.reason}") for gap in self.not_verified)
        parts = (*map(inert, self.verified), render_findings(self.findings), *gaps)
        return "\n".join(filter(None, parts))


def verify(
    engine: StrPath,
    *,
    onnx: StrPath | None = None,
    snapshot: StrPath | None = None,
    plugins: Iterable[StrPath] | None = None,
    tensorrt: str | None = None,
    gpu: Literal["required", "optional"] = "required",
) -> Verification:
    """Return whether an engine is the one in its manifest, and whether this machine suits it.

    The arguments are the options of `pytest-trt verify`. A fault is returned, not raised.

    >>> if not (result := pytest_trt.verify("detector.engine", onnx="detector.onnx")):
    ...     raise SystemExit(str(result))
    """
    events: list[Finding | Gap | str] = []
    try:
        for path in filter(None, (engine, onnx, snapshot)):
            refuse_url(os.fspath(path))
        if tensorrt is not None and not re.fullmatch(r"\d+(\.\d+){2,3}", str(tensorrt)):
            raise UsageError(f"{quote(str(tensorrt))} is not a whole version, such as 10.8.0.43.")
        if gpu not in ("required", "optional"):
            raise UsageError(f"gpu is required or optional, not {gpu!r}.")
        libraries = [plugins] if isinstance(plugins, str | os.PathLike) else plugins or ()
        run = _Run(onnx, snapshot, list(map(Path, libraries)), tensorrt, gpu == "optional")
        with contents.reading_manifests():
            for event in run.events(Path(engine)):
                events.append(event)
    except Blocked as blocked:
        events += blocked.findings
    except UsageError as error:
        events.append(RULES["usage-error"].finding(str(error)))
    return _conclude(events)


def _conclude(events: Sequence[Finding | Gap | str]) -> Verification:
    """A fault in the engine decides the status, even if something else could not be checked."""
    findings = list({(e.rule, e.message): e for e in events if isinstance(e, Finding)}.values())
    gaps = list(dict.fromkeys(event for event in events if isinstance(event, Gap)))
    faults = [finding for finding in findings if finding.rule not in COULD_NOT_CHECK]
    if has_error(faults):
        gaps += (_gap(each.headline) for each in findings if each not in faults)
        findings = faults
    status = 1 if has_error(faults) else 2 if has_error(findings) else 0
    verified = dict.fromkeys(event for event in events if isinstance(event, str))
    return Verification(status, tuple(verified), tuple(findings), tuple(gaps))


def _gap(reason: str) -> Gap:
    return Gap("verify", reason)


class _Run:
    def __init__(
        self,
        onnx: StrPath | None,
        snapshot: StrPath | None,
        plugins: Sequence[Path],
        tensorrt: str | None,
        gpu_optional: bool,
    ) -> None:
        self._onnx = None if onnx is None else Path(onnx)
        self._snapshot = None if snapshot is None else Path(snapshot)
        self._plugins, self._tensorrt, self._gpu_optional = plugins, tensorrt, gpu_optional
        self._hashed = cache(manifests.hashed)

    def events(self, engine: Path) -> _Events:
        if engine.name.endswith(snapshots.MANIFEST_SUFFIX):
            raise UsageError(
                f"{engine} is a manifest. Name its engine. To judge a manifest alone, run "
                "pytest-trt diff SNAPSHOT MANIFEST."
            )
        if not engine.is_file():
            raise OSError(0, "it is not a file" if engine.exists() else "it is not there", engine)
        header = read_header(engine)
        if header.kind == "lfs-pointer":
            message = f"{quote(str(engine))} is a Git LFS pointer, not the engine."
            raise Blocked(RULES["file-lfs-pointer"].finding(message))
        major = version_parts(header.tensorrt or "0")[0]
        with surveying([] if self._tensorrt else libraries_for(major, rtx=header.rtx)) as survey:
            found = manifests_of(engine, self._hashed(engine))
            if self._snapshot and len(found) > 1:
                raise UsageError(
                    f"{engine} holds {len(found)} plans, and a snapshot is of one. Run "
                    f"pytest-trt diff {self._snapshot} {found[0][0]} for each."
                )
            first = found[0][1]
            fate = "passed" if first.ran_on else "was saved"
            yield f"{quote(str(engine))} is the engine that {fate} as {quote(first.model)}."
            this_machine = cache(survey)
            for label, manifest in found:
                steps = (
                    self._files(Path(label).parent, manifest, label),
                    _judge_run(manifest),
                    self._staleness(manifest, label),
                    self._caller(manifest, label),
                    self._machine(manifest, this_machine),
                )
                for step in steps:
                    try:
                        with contents.reading_manifests():
                            yield from step
                    except Blocked as blocked:
                        yield from blocked.findings

    def _files(self, folder: Path, manifest: Manifest, label: str) -> _Events:
        for passed in manifest.companions:
            path = folder / passed.file
            yield from contents.judge_engine(str(path), self._hashed(path), passed, label)
        for passed in manifest.plugins:
            paths = self._plugins or _libraries_called(passed.file, folder)
            found = [replace(self._hashed(path), file=str(path)) for path in paths]
            yield from (findings := contents.judge_plugin(passed, found, label))
            for each in () if findings else found:
                if each.sha256 == passed.sha256:
                    yield f"The plugin {quote(each.file)} is the one that it passed with."
        known = {text for passed in manifest.plugins for text in (passed.file, passed.sha256)}
        for path in self._plugins:
            if known.isdisjoint((path.name, self._hashed(path).sha256)):
                yield _gap(f"{quote(str(path))}, which the engine was not checked with")

    def _staleness(self, manifest: Manifest, label: str) -> _Events:
        if self._onnx is None:
            return
        if not manifest.onnx:
            message = f"{label} names no ONNX model, so nothing tells whether the engine is stale."
            remedy = "Set the model's `onnx`, and save the engine again on a GPU."
            raise Blocked(RULES["manifest-invalid"].finding(message, remedy=remedy))
        for path, passed in manifests.onnx_files(manifest, self._onnx):
            found = lfs_pointer(path) or self._hashed(path)
            if findings := contents.judge_onnx(str(path), found, passed, label):
                raise Blocked(*findings)
        yield f"{quote(str(self._onnx))} is the model that it passed with."

    def _caller(self, manifest: Manifest, label: str) -> _Events:
        if self._snapshot is None:
            return
        try:
            written_against = snapshots.read(self._snapshot, str(self._snapshot))
        except snapshots.SnapshotError as error:
            remedy = error.remedy or "Give a whole snapshot or manifest, which is a JSON file."
            raise Blocked(RULES["snapshot-invalid"].finding(str(error), remedy=remedy)) from None
        if written_against is None:
            raise OSError(0, "it is not there", self._snapshot)
        findings, gaps = judge_caller(written_against, snapshots.contract_in(manifest, label))
        yield from (replace(finding, model=manifest.model) for finding in findings)
        yield from map(_gap, gaps)
        if not has_error(findings):
            yield f"It serves a caller of {quote(str(self._snapshot))}."

    def _machine(self, manifest: Manifest, survey: Callable[[], ThisMachine]) -> _Events:
        here = survey()
        if here.is_broken:
            message = f"The NVIDIA driver or TensorRT fails: {here.no_device}."
            raise Blocked(RULES["runner-broken"].finding(message, remedy="Run nvidia-smi here."))
        stated = "tensorrt_rtx" if manifest.plan.rtx else "tensorrt"
        found = [InstalledTensorRT(stated, self._tensorrt)] if self._tensorrt else here.tensorrt
        if here.device is None and self._gpu_optional:
            yield from machine.judge_tensorrt(manifest, found) if self._tensorrt else ()
            yield _gap(f"whether the machine that will run it suits it: {here.no_device}")
            return
        findings = machine.judge_tensorrt(manifest, found)
        findings += machine.judge_platform(manifest, here.platform, "this machine")
        if here.device is None:
            message = f"There is no GPU: {here.no_device}."
            remedy = "In Docker, add --gpus all. To judge only the files, pass --gpu=optional."
            raise Blocked(*findings, RULES["gpu-missing"].finding(message, remedy=remedy))
        findings += machine.judge_device(manifest, here.device)
        yield from findings
        if manifest.ran_on and not has_error(findings):
            library = machine.candidates(manifest, found)[0]
            yield f"This machine suits it: {library}, {here.device}, {here.platform}."


def _libraries_called(name: str, folder: Path) -> list[Path]:
    """Return what a program may load: the file beside the engine, and the loader's choice."""
    searched = filter(None, os.getenv("LD_LIBRARY_PATH", "").split(":"))
    loaded = [path for each in searched if os.path.isfile(path := Path(each, name))][:1]  # noqa: PTH113  (Path.is_file can raise)
    return [*filter(Path.is_file, [folder / name]), *loaded]


def _judge_run(manifest: Manifest) -> _Events:
    if (ran_on := manifest.ran_on) is None:
        message = f"The engine of {quote(manifest.model)} has not run on a GPU."
        raise Blocked(RULES["engine-not-run"].finding(message))
    yield f"It ran on {ran_on.gpu}, with {ran_on.module} {ran_on.tensorrt}."
    checks = manifest.checks
    if checks.not_verified:
        yield _gap(f"what the gate skipped: {names(checks.not_verified)}")
    if checks.partly_verified:
        yield _gap(f"a part of these checks of the gate: {names(checks.partly_verified)}")
    if checks.waived:
        yield f"It passed with waivers of {names(checks.waived)}."
