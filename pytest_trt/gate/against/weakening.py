"""Under `--trt-against`: the ways in which a change asks less of the models than the ref does."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.outputs.golden_files import golden_path
from pytest_trt.facts.findings import Finding, Rule
from pytest_trt.facts.text import count, names
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.against.native_code import added_native_code
from pytest_trt.gate.against.settings import Weakening, pipeline_weakenings, weakenings
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.selection.sources import selector_of
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings


def review_settings(scope: Scope, base: BaseRef, rules: Mapping[str, Rule]) -> Iterator[Finding]:
    yield from _weaker_settings(scope, base)
    yield from _weaker_pipelines(scope, base)
    yield from _lowered_levels(scope, base, rules)
    yield from _changed_baselines(scope, base)
    yield from added_native_code(scope, base)
    for rule, level in scope.project.settings.rules.items():
        if scope.policy.levels.get(rule) != level:
            message = f'{base.ref.name} does not set {rule} = "{level}".'
            finding = RULES["rule-level-ignored"].finding(message)
            yield at_setting(scope.project, finding, "rules", rule)


def _weaker_settings(scope: Scope, base: BaseRef) -> Iterator[Finding]:
    files: dict[str, list[Model]] = {}
    for file in scope.models:
        for name in {file.name, file.whole}:
            files.setdefault(name, []).append(file)
    for model in _models(scope, base):
        (old_root, old), new = base.settings(model), _settings(scope, model)
        selected = files.get(model, [])
        pair = old, new
        if old != new and any(file.name == model != file.whole for file in selected):
            # One plan of a wrapper has the wrapper's settings too.
            pair = base.projects[0].settings.of_plan(model), scope.project.settings.of_plan(model)
        found = list(weakenings(*(_with_reference(each, selected) for each in pair)))
        if (
            old.pattern
            and not new.pattern
            and not selected
            and model in scope.project.settings.models
        ):
            found.append(Weakening((old.selector,), old.pattern, None))  # No run misses it now.
        was, now = (_with_reference(each, selected).full_reference for each in (old, new))
        if (
            was
            and now
            and (
                # The model would judge itself.
                (was.path != _own_onnx(old, selected) and now.path == _own_onnx(new, selected))
                or _is_another_reference(Path(was.path), Path(now.path), old_root, scope)
            )
        ):
            found.append(Weakening(("reference",), was.path, now.path))
        if selected and new.samples:  # Only a selected model's samples are known.
            found += _dropped_samples(base, selected[0], model, old_root, old)
        for each in found:
            yield replace(_weakened(scope, base, each, "models", model), model=model)


def _own_onnx(settings: ModelSettings, selected: Sequence[Model]) -> str | None:
    built = (file for file in selected if file.source == "onnx")
    paths = (os.path.relpath(file.path, file.project.root) for file in built)
    recorded = "*.onnx" if settings.command else None  # Whichever the command parses.
    return settings.serving.refit or recorded or settings.onnx or next(paths, None)


def _with_reference(settings: ModelSettings, selected: Sequence[Model]) -> ModelSettings:
    """Return the settings with the default reference written out."""
    if settings.reference not in (None, True):
        return settings
    return replace(settings, reference=_own_onnx(settings, selected))


def _dropped_samples(
    base: BaseRef, file: Model, model: str, root: Path, old: ModelSettings
) -> Iterator[Weakening]:
    """Yield the committed samples that no longer run, or that have left their golden file."""
    ref, reference = base.ref, old.full_reference
    matches = ref.files.matching(absolute(root, old.samples)) if old.samples else []
    if not (paths := [path for path in matches if path.suffix.lower() == ".npz"]):
        return
    common = os.path.commonpath([path.parent for path in paths])
    had = {str(path.relative_to(common)).removesuffix(".npz"): path for path in paths}
    gone = {name: path for name, path in had.items() if name not in file.samples}
    now = [path for path in file.samples.values() if isinstance(path, Path)] if gone else []
    contents = set(ref.ids_now([path for path in now if path.is_file()]).values())
    for name, path in gone.items():
        golden = reference and golden_path(absolute(root, reference.path), model, f"sample-{name}")
        if golden in ref.files or not (path in now or ref.id_at_ref(path) in contents):
            yield Weakening(("samples",), name, None)


def _weaker_pipelines(scope: Scope, base: BaseRef) -> Iterator[Finding]:
    old = base.projects[0]
    if old.root != scope.project.root and not base.located:  # It is another project.
        return
    for name, was in old.settings.pipelines.items():
        for each in pipeline_weakenings(was, scope.project.settings.pipelines.get(name)):
            yield replace(_weakened(scope, base, each, "pipelines", name), model=name)


def _lowered_levels(scope: Scope, base: BaseRef, rules: Mapping[str, Rule]) -> Iterator[Finding]:
    if base.folder_is_new and not base.located:  # Nothing is gated yet.
        return
    old, new = base.projects[0].settings.rules, scope.project.settings.rules
    for id, rule in rules.items():
        if old.get(id, rule.level) == "error" != new.get(id, rule.level):
            yield _weakened(scope, base, Weakening(("rules", id), "error", new.get(id, rule.level)))


def _changed_baselines(scope: Scope, base: BaseRef) -> Iterator[Finding]:
    """Yield the stored results that are changed or deleted. A new one replaces nothing."""
    project = scope.project
    for model in _models(scope, base):
        folder = base.located.get(model, project.snapshot_path(model)).parent
        old, new = (each / "baselines" / model for each in (folder, project.snapshots))
        files = {p: new / p.relative_to(old) for p in base.ref.files.below(old)}
        yield from _changed(scope, base, model, "baseline", files)
        (old_root, settings), now = base.settings(model), _settings(scope, model).full_reference
        if (was := settings.full_reference) and now:
            old, new = absolute(old_root, was.path), absolute(project.root, now.path)
            yield from _changed(
                scope, base, model, "reference file", _golden(base, model, old, new)
            )


def _models(scope: Scope, base: BaseRef) -> list[str]:
    """Return the models that the ref gates and the project still has."""
    configured = scope.project.settings.models.keys() - scope.names
    return sorted(
        {*base.located, *(configured if base.projects[0].root == scope.project.root else ())}
    )


def _settings(scope: Scope, model: str) -> ModelSettings:
    return scope.project.settings.models.get(model, ModelSettings())


def _is_another_reference(was: Path, now: Path, old_root: Path, scope: Scope) -> bool:
    """An ONNX reference changes with the model, and golden files are compared one by one."""
    kind = selector_of(was)
    moved = was != now and absolute(old_root, was) != absolute(scope.project.root, now)
    return kind != selector_of(now) or (kind == "engine" and moved)


def _weakened(scope: Scope, base: BaseRef, weakening: Weakening, *within: str) -> Finding:
    message = f"The gate asks for less than at {base.ref.name}: {weakening}"
    finding = RULES["gate-weakened"].finding(message, change=str(weakening))
    return at_setting(scope.project, finding, *within, *weakening.keys)


def _golden(base: BaseRef, model: str, old: Path, new: Path) -> dict[Path, Path]:
    """Return the files of a `reference` at the ref, and where each is read from now."""
    if selector_of(old) or selector_of(new):
        return {old: new} if old in base.ref.files and selector_of(old) == "engine" else {}
    pattern = golden_path(old, model, "\0")
    before, _, after = pattern.name.partition("\0")
    # The names of the cases tell these from the files of a model called NAME-large.
    name = re.compile(f"{re.escape(before)}(profile\\d+-\\w+|sample-.+){re.escape(after)}")
    return {
        path: golden_path(new, model, case[1])
        for path in base.ref.files.starting(str(pattern).partition("\0")[0])
        if path.parent == pattern.parent and (case := name.fullmatch(path.name))
    }


def _changed(
    scope: Scope, base: BaseRef, model: str, noun: str, files: Mapping[Path, Path]
) -> Iterator[Finding]:
    """`files` are paths at the ref, each with its path now."""
    now = base.ref.ids_now([path for path in files.values() if path.is_file()])
    ids = {
        new: (base.ref.id_at_ref(old), now.get(new, "none")) for old, new in sorted(files.items())
    }
    resaved = {new for old, new in files.items() if _same_json(base, old, new)}
    if changed := {path: p for path, p in ids.items() if p[0] != p[1] and path not in resaved}:
        labels = [scope.project.label(path) for path in changed]
        was, is_now = (
            hashlib.sha256(" ".join(side).encode()).hexdigest()[:8]
            for side in zip(*changed.values(), strict=True)
        )
        finding = RULES["baseline-changed"].finding(
            f"Changed or deleted since {base.ref.name}: {names(labels)}.",
            change=f"{count(len(changed), noun)}: {was} -> {is_now}",
        )
        yield replace(finding, model=model, file=labels[0])


def _same_json(base: BaseRef, old: Path, new: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if new.suffix == ".json":
            return bool(json.loads(base.ref.read(old) or b"") == json.loads(new.read_bytes()))
    return False
