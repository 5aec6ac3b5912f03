"""Rewrite the files that are derived from the code: schemas/ and docs/rules.md."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec

from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import BuilderConfig
from pytest_trt.facts.context import ContextDiagnostics, Readiness
from pytest_trt.facts.costs import Costs
from pytest_trt.facts.findings import Finding, Report
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.rules.table import GROUPS
from pytest_trt.settings.project import Settings

ROOT = Path(__file__).parent.parent
SCHEMAS = {
    "binding-report": BindingReport,
    "budget": Costs,
    "builder-config": BuilderConfig,
    "configuration": Settings,
    "context-diagnostics": ContextDiagnostics,
    "finding": Finding,
    "readiness": Readiness,
    "report": Report,
    "snapshot": Snapshot,
    "tactics": TacticRecord,
}
RULES_HEAD = """\
# Rules

<!-- `make generate` writes this page from pytest_trt/rules/table.py. -->

An `error` fails the run; a `warning` or `info` is only listed. Ids are permanent.
[The gate](gate.md) says how changes are judged, and how to set levels and waivers.
`pytest-trt explain RULE` prints one row.
"""


def _schema(record: type) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | msgspec.json.schema(record), indent=2) + "\n"


def _rules() -> str:
    lines = [RULES_HEAD]
    for title, rules in GROUPS.items():
        lines += [f"## {title}", "", "| Rule | Level | Meaning | Remedy |", "|---|---|---|---|"]
        lines += (f"| `{r.id}` | {r.level} | {r.summary} {r.why} | {r.remedy} |" for r in rules)
        lines.append("")
    return "\n".join(lines)


def generated() -> dict[Path, str]:
    files = {ROOT / "schemas" / f"{name}.json": _schema(of) for name, of in SCHEMAS.items()}
    return files | {ROOT / "docs" / "rules.md": _rules()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
