"""Every rule. The checks, `pytest-trt rules`, `explain` and the reference all read this table.

An id is permanent: users' configurations and waivers name it.
"""

from __future__ import annotations

from pytest_trt.facts.findings import Rule
from pytest_trt.rules.table import (
    builds,
    consumers,
    contract,
    failures,
    gate,
    manifests,
    outputs,
    production,
    upgrade,
)

GROUPS: dict[str, list[Rule]] = {
    "Contract": contract.CONTRACT,
    "Snapshots": contract.SNAPSHOTS,
    "The gate": gate.GATE,
    "Builds and tactics": builds.BUILDS,
    "Declared needs": contract.NEEDS + production.PRODUCTION,
    "File, build and load": failures.FILES,
    "Manifests": [*manifests.MANIFESTS, *manifests.UNCHECKED],
    "Run": failures.RUN,
    "Answers and budgets": outputs.ANSWERS,
    "Serving modes": outputs.SERVING,
    "Upgrades": upgrade.UPGRADES,
    **consumers.GROUPS,
    "Runner": failures.RUNNER,
}
RULES: dict[str, Rule] = {rule.id: rule for group in GROUPS.values() for rule in group}

# These say nothing about the model, so a command exits with 2, "could not check".
COULD_NOT_CHECK = {rule.id for rule in failures.RUNNER} | {
    "build-options-invalid",
    "file-unreadable",
    "snapshot-invalid",
    *consumers.COULD_NOT_CHECK,
    *(rule.id for rule in manifests.UNCHECKED),
}

# One such fault shows at many shapes and in many checks. It is reported once for each tensor.
ONCE_PER_TENSOR = {
    "buffer-overrun",
    "enqueue-failed",
    "gpu-memory-exhausted",
    "not-ready",
    "output-not-finite",
    "output-not-written",
    "reference-mismatch",
    "weights-stripped",
}
