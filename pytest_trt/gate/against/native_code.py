"""`native-code-added`: a change lets more native code into the process that loads a model."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import RULES
from pytest_trt.settings.options import absolute


def added_native_code(scope: Scope, base: BaseRef) -> Iterator[Finding]:
    """A new model counts too, since its code runs on the same machines."""
    project = scope.project
    flagged = {m.name: (*m.build.plugins, *m.build.plugins_to_serialize) for m in scope.models}
    for model, new in project.settings.models.items():
        old_root, old = base.settings(model)
        had = {absolute(root, p) for p in old.plugins for root in (old_root, project.root)}
        in_build = [Path(plugin).name for plugin in flagged.get(model, ())]
        libraries = {
            "plugins": [p for p in new.plugins if absolute(project.root, p) not in had],
            "build": [name for name in in_build if name in new.build and name not in old.build],
        }
        news = {key: f"`{key}` loads {names(added)}" for key, added in libraries.items() if added}
        if new.allow_host_code and not old.allow_host_code:
            news["allow-host-code"] = "`allow-host-code` runs the code in the plan"
        for key, what in news.items():
            finding = RULES["native-code-added"].finding(f"New since {base.ref.name}: {what}.")
            yield at_setting(project, replace(finding, model=model), "models", model, key)
