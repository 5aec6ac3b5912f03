"""What a run has learned of an engine, made into its manifest."""

from __future__ import annotations

import contextlib
import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.checks import RUN
from pytest_trt.checks.bindings.consumers import contract_of
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.manifest import BuiltPrecisions, Checked, Hashed, Manifest, PlanNeeds, RanOn
from pytest_trt.facts.precision import PRECISIONS
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files.headers import read_header
from pytest_trt.files.manifests import hashed
from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.gate.saving import PlanFile
from pytest_trt.rules.failures.load import same_release
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.session.building import NotBuilt
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.settings.options import absolute
from pytest_trt.wrappers import companions_of

if TYPE_CHECKING:
    from pytest_trt.gate.evaluator import Outcome
    from pytest_trt.gate.jobs import Job


def plan_file(session: ModelSession) -> PlanFile:
    """Return a session's engine with its manifest, which lacks what only the whole run tells."""
    try:
        if session.is_for_another_runner():
            return PlanFile("", refusal="this runner is like none of the model's targets")
        made = session.run_command()
        if made and made.run.stood_in_for:
            return PlanFile("", refusal="with no GPU, its command builds no engine")
        if session.model.unbuilt:
            return PlanFile("", refusal="the engine is not here")
        plan = session.plan()
        if plan and plan.entry.built.not_applied:
            return PlanFile("", refusal="it only stands in for the target's engine")
        path = plan.path if plan else session.model.path
        return PlanFile(str(path), _describe(session, path))
    except NotBuilt:
        return PlanFile("", refusal="no check built it")
    except Blocked as blocked:
        return PlanFile("", refusal=blocked.finding.headline.removesuffix("."))
    except OSError as error:
        name = Path(error.filename or "a file").name
        return PlanFile("", refusal=f"{quote(name)} cannot be read: {error.strerror}")


def _describe(session: ModelSession, path: Path) -> Manifest:
    model, engine = session.model, hashed(path, md5=True)
    if (plan := session.plan()) and plan.entry.sha256 != engine.sha256:
        raise OSError(0, "it has changed since it was built", path)
    onnx = _own_onnx(session)
    inside = {Path(each) for each in model.build.plugins_to_serialize}
    manifest = Manifest(
        format_version=1,
        model=model.name,
        engine=engine,
        companions=_with_places(companions_of(path) if model.wrapped else (), path.parent),
        onnx=_with_places((onnx, *weight_files(onnx)), onnx.parent) if onnx else (),
        plugins=tuple(hashed(each) for each in dict.fromkeys(model.plugins) if each not in inside),
        plan=_needs(session),
        ran_on=_ran_on(session),
        precisions=_precisions(session),
        checks=Checked(),
        contract=_contract(session),
    )
    return _with_earlier(manifest, session)


def _own_onnx(session: ModelSession) -> Path | None:
    """Return the model that the engine is built from or, for an engine file, compared with."""
    model = session.model
    if model.source == "onnx":
        return model.path
    if model.recorded and model.recorded.onnx:
        return Path(model.recorded.onnx)
    own, reference = session.own_onnx(), session.reference()
    is_compared = reference and absolute(session.project.root, reference.path) == own
    return own if is_compared and _loads(session) else None


def _with_places(paths: Iterable[Path], folder: Path) -> tuple[Hashed, ...]:
    places = ((path, os.path.relpath(path, folder)) for path in paths)
    return tuple(
        hashed(path, None if ".." in Path(at).parts else at, md5=True) for path, at in places
    )


def _loads(session: ModelSession) -> bool:
    try:
        session.loaded()
    except Blocked:
        return False
    return True


def _needs(session: ModelSession) -> PlanNeeds:
    model, plan = session.model, session.plan()
    header = read_header(plan.path) if plan else session.file()
    built_by, library = header.tensorrt or "5", session.environment().library
    level = session.loaded().hardware_compatibility if _loads(session) else str(UNKNOWN)
    if header.rtx:  # Its default, which our own builds keep. The plan does not tell.
        level = "AMPERE_PLUS" if plan else str(UNKNOWN)
    flagged = bool(model.build.flags.get("VERSION_COMPATIBLE"))
    proven = _loads(session) and library is not None and not same_release(built_by, library.version)
    for_windows = model.build.runtime_platform == "WINDOWS_AMD64"
    return PlanNeeds(
        tensorrt=built_by,
        rtx=header.rtx,
        version_compatible=not header.rtx and (flagged or proven),
        hardware_compatibility=level,
        platform="windows-x86_64" if for_windows else f"linux-{platform.machine()}",
        prefix_size=header.prefix_size,
        part=(model.part or 0) if model.plans_in_file > 1 else 0,
        parts=model.plans_in_file,
    )


def _ran_on(session: ModelSession) -> RanOn | None:
    library, device = session.environment().library, session.environment().device
    if not (library and device and _loads(session)):
        return None
    return RanOn(
        library.module, library.version, device.name, device.compute_capability,
        device.multiprocessors,
    )  # fmt: skip


def _precisions(session: ModelSession) -> BuiltPrecisions:
    built, layers = session.built(), dict[str, int]()
    if _loads(session):
        layers.update(ModelExecutor(session).precisions().layers.items())
    if built is None:
        return BuiltPrecisions(None, None, layers)
    allowed = tuple(flag for flag in built.config.flags if flag in (*PRECISIONS, "TF32"))
    return BuiltPrecisions(built.precision, allowed, layers)


def _contract(session: ModelSession) -> Snapshot | None:
    with contextlib.suppress(Blocked):
        session.bindings()
        return contract_of(session)
    return None


def _with_earlier(manifest: Manifest, session: ModelSession) -> Manifest:
    """Keep what only the build could tell, from an earlier manifest of the same bytes."""
    try:
        earlier = session.manifest()
    except Blocked:
        return manifest
    if earlier is None:
        return manifest
    if manifest.ran_on is None:  # This run has learned nothing new.
        return earlier
    plan, contract, known = manifest.plan, manifest.contract, earlier.contract
    if contract and known:
        contract = replace(
            contract,
            labels=contract.labels or known.labels,
            builder_config=known.builder_config,
            builder_config_version=known.builder_config_version,
        )
    level = earlier.plan.hardware_compatibility if plan.rtx else plan.hardware_compatibility
    compatible = plan.version_compatible or earlier.plan.version_compatible
    return replace(
        manifest,
        onnx=manifest.onnx or earlier.onnx,
        plan=replace(plan, version_compatible=compatible, hardware_compatibility=level),
        precisions=replace(earlier.precisions, layers=manifest.precisions.layers),
        contract=contract,
    )


def with_results(manifest: Manifest, model: Model, outcomes: Mapping[Job, Outcome]) -> Manifest:
    """Return the manifest with what became of the model's checks."""
    if manifest.checks != Checked():  # It is an earlier run's.
        return manifest
    by_name: dict[str, list[Outcome]] = defaultdict(list)
    for job, outcome in outcomes.items():
        if not (outcome.skipped and outcome.skipped.needless):
            by_name[job.check.name].append(outcome)
    skipped = [name for name, each in by_name.items() if all(o.skipped for o in each)]
    whole = [name for name, each in by_name.items() if all(map(_is_clean, each))]
    partly = [name for name in by_name if name not in (*skipped, *whole)]
    waived = {rule for outcome in outcomes.values() for rule in _let_through(outcome)}
    is_unconfirmed = "reference" in skipped or "reference-mismatch" in waived
    return replace(
        manifest,
        onnx=() if model.is_engine_file and is_unconfirmed else manifest.onnx,
        ran_on=manifest.ran_on if RUN.name in (*whole, *partly) else None,
        checks=Checked(tuple(whole), tuple(partly), tuple(skipped), tuple(sorted(waived))),
    )


def _let_through(outcome: Outcome) -> list[str]:
    """Return the rules of the errors that a waiver or a lower level has let through."""
    errors = (f for f in outcome.findings if f.rule in RULES and RULES[f.rule].level == "error")
    return [finding.rule for finding in (*errors, *(f for f in outcome.findings if f.waived))]


def _is_clean(outcome: Outcome) -> bool:
    return not (outcome.skipped or outcome.gaps or _let_through(outcome))
