"""What a run of the gate or of a command has said."""

import functools
import json
from dataclasses import dataclass

import jsonschema

from support.plans import ROOT

POSITIVE = "inputs.x = { min = 0.1, max = 1 }\n"  # For a model that is made for such values.
RUNS = [f"m.engine::run[profile0-{point}]" for point in ("min", "opt", "max")]


@functools.cache
def validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.json").read_text())
    return jsonschema.Draft202012Validator(schema)


@dataclass
class Verdict:
    """The outcome of one pytest run or one command."""

    status: int
    output: str
    data: dict

    def rules(self, level=None):
        return [f["rule"] for f in self.data["findings"] if level in (None, f["level"])]

    @property
    def errors(self):
        return self.rules("error")

    def finding(self, rule):
        return next(finding for finding in self.data["findings"] if finding["rule"] == rule)

    @property
    def outcomes(self):
        return {check["id"]: check["outcome"] for check in self.data["checks"]}

    def ids(self, outcome):
        return [id for id, had in self.outcomes.items() if had == outcome]

    @property
    def gaps(self):
        return {gap["check"]: gap["reason"] for gap in self.data["not_verified"]}


def note(verdict, name):
    text = next(c["note"] for c in verdict.data["checks"] if c["id"].endswith(f"::{name}"))
    return text.removesuffix(", on generic and on specialized kernels")


def gaps(verdict):
    found = verdict.data["not_verified"]
    return [gap["reason"] for gap in found if not gap["check"].endswith("::contract")]
