"""The configuration and the workflow that `init` writes."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_trt.cli.init.inventory import Found
from pytest_trt.facts.text import toml_string

_COMMENTS = {
    "script": "The build flags are those of its trtexec line.",
    "accepts": "The largest batch that Triton serves.",
}
_WORKFLOW = """\
# Judges each model's contract, with no GPU. Pull requests from forks are safe to run.
name: Model contracts

on: [pull_request, merge_group]

permissions:
  contents: read

jobs:
  contract:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "pytest-trt[{extras}] @ git+https://github.com/YOUR-ORG/pytest-trt"
      # If the ONNX models are not committed, export or download them here.
      - uses: YOUR-ORG/pytest-trt@main
        with:
          gpu: optional
          working-directory: {folder}
"""


def tables(models: Iterable[Found]) -> str:
    lines = []
    for model in models:
        lines += ["", f"[models.{_key(model.name)}]"]
        for key, value in model.keys.items():
            comment = f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""
            lines.append(f"{key} = {_value(value)}{comment}")
    return "\n".join(lines) + "\n"


def workflow(extras: Iterable[str], folder: str) -> str:
    # GitHub evaluates an expression even in a quoted string. This one gives the characters back.
    literal = folder.replace("${{", "${{ '${{' }}")
    return _WORKFLOW.format(extras=",".join(extras), folder=_value(literal))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(item)}' for key, item in value.items())} }}"
    return toml_string(value) if isinstance(value, str) else str(value)
