"""The tables, the hints and the workflow that `init` writes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping

from pytest_trt.cli.init.models import Found
from pytest_trt.facts.snapshot import DYNAMIC, Shape
from pytest_trt.facts.text import toml_string, trtexec_shape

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
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "pytest-trt[{extras}] @ git+https://github.com/YOUR-ORG/pytest-trt"
      # Here, install what a model's command needs, and fetch the files that are not committed.
      - uses: YOUR-ORG/pytest-trt@main
        with:
          gpu: optional
          working-directory: {folder}
"""


def tables(models: Iterable[Found], prefix: str = "") -> str:
    lines = []
    for model in models:
        origin = f"  # {model.origin}." if model.origin else ""
        lines += ["", f"[{prefix}models.{_key(model.name)}]{origin}"]
        if model.is_configured:
            lines.append(
                "# You have this table. Put these keys in it, in place of build or script."
            )
        for key, value in model.keys.items():
            comment = f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""
            lines.append(f"{key} = {_value(value)}{comment}")
    return "\n".join(lines) + "\n"


def shapes_key(inputs: Mapping[str, Shape | None]) -> str:
    """Return a `build` with an example of a size for each dynamic axis, if there is any."""
    dynamic = {name: shape for name, shape in inputs.items() if shape and DYNAMIC in shape}
    flags = []
    for flag, batch, other in (("--minShapes", 1, 32), ("--maxShapes", 4, 256)):
        shapes = (
            trtexec_shape(
                name, (n if n != DYNAMIC else other if at else batch for at, n in enumerate(s))
            )
            for name, s in dynamic.items()
        )
        flags.append(f"{flag}={','.join(shapes)}")
    return f"build = {_value(shlex.join(flags))}" if dynamic else ""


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
