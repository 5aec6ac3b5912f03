"""Rewrite the files that are derived from the code: schemas, tables and TensorRT's names."""

from __future__ import annotations

import argparse
import inspect
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

import msgspec

from pytest_trt import cli, fixtures, hookspecs, plugin
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import BuilderConfig
from pytest_trt.facts.context import ContextDiagnostics, Readiness
from pytest_trt.facts.costs import Costs
from pytest_trt.facts.findings import Finding, Report
from pytest_trt.facts.manifest import Manifest
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.recorder.inside.names import CLASSES
from pytest_trt.rules.table import GROUPS
from pytest_trt.settings.project import Settings

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "docs" / "reference"
SCHEMAS = {
    "binding-report": BindingReport,
    "budget": Costs,
    "builder-config": BuilderConfig,
    "configuration": Settings,
    "context-diagnostics": ContextDiagnostics,
    "finding": Finding,
    "manifest": Manifest,
    "readiness": Readiness,
    "report": Report,
    "snapshot": Snapshot,
    "tactics": TacticRecord,
}


def _schema(record: type) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | msgspec.json.schema(record), indent=2) + "\n"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows))
    first, *others = (f"| {line} |" for line in lines)
    return "\n".join((first, f"|{'---|' * len(head)}", *others))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _options() -> str:
    rows = []

    def add(
        name: str, *, help: str, metavar: str = "", choices: tuple = (), **rest: object
    ) -> None:
        value = metavar or "|".join(choices)
        rows.append((f"`{name}={value}`" if value else f"`{name}`", _sentence(help)))

    plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *names: SimpleNamespace(addoption=add)))
    return _table(("Option", "Meaning"), rows)


def _commands(parser: argparse.ArgumentParser, words: str = "") -> Iterator[tuple[str, ...]]:
    (group,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for choice in group._choices_actions:
        command, name = group.choices[choice.dest], f"{words}{choice.dest}"
        if command._subparsers:
            yield from _commands(command, f"{name} ")
            continue
        files = [a.dest.upper() for a in command._actions if not a.option_strings]
        options = [a.option_strings[0] for a in command._actions if a.option_strings]
        listed = ", ".join(f"`{option}`" for option in options if option not in ("-h", "--format"))
        yield f"`{' '.join((name, *files))}`", _sentence(choice.help), listed


def _summary(function: object) -> str:
    return " ".join(inspect.getdoc(function).split())


def _fixtures() -> str:
    names = sorted(name for name in vars(fixtures) if name.startswith("trt_"))
    return _table(("Fixture", "Gives"), ((f"`{n}`", _summary(getattr(fixtures, n))) for n in names))


def _hooks() -> str:
    hooks = (hook for name, hook in vars(hookspecs).items() if name.startswith("pytest_trt_"))
    rows = (
        (f"`{hook.__name__}({', '.join(inspect.signature(hook).parameters)})`", _summary(hook))
        for hook in hooks
    )
    return _table(("Hook", "Job"), rows)


def _rules() -> str:
    return "\n\n".join(
        _table((title, "Level", "Meaning"), ((f"`{r.id}`", r.level, r.summary) for r in rules))
        for title, rules in GROUPS.items()
    )


def _filled(page: Path, tables: dict[str, str]) -> str:
    """Return the page with each table between its markers."""
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        before, start, rest = text.partition(f"<!-- generated: {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise ValueError(f"{page} has no markers for the table of {name}")
        text = f"{before}{start}{table}\n{end}{after}"
    return text


def _release_names() -> str:
    """Return what each release of full TensorRT adds to the last one's names. null removes one."""

    def names(listing: dict) -> Iterator[tuple[str, object]]:
        yield from ((name, "") for name in listing.pop("Module"))
        for owner, members in listing.items():
            for name, value in members.items():
                if isinstance(value, int):
                    yield f"{owner}.{name}", value
                elif owner in (*CLASSES, "ITimingCache"):
                    yield f"{owner}.{name}", "method" if isinstance(value, list) else "property"

    paths = {path.stem.partition("-")[2]: path for path in ROOT.glob("tests/api/tensorrt-*.json")}
    rows, old = [], {}
    for version in sorted(paths, key=lambda text: list(map(int, text.split(".")))):
        new = dict(names(json.loads(paths[version].read_text())))
        changed = {n: new.get(n) for n in sorted(old | new) if old.get(n) != new.get(n)}
        rows.append(f'"{version}": {json.dumps(changed, indent=0)}')
        old = new
    return "{\n" + ",\n".join(rows) + "\n}\n"


def generated() -> dict[Path, str]:
    commands = _table(("`pytest-trt`", "Does", "Options"), _commands(cli.parser()))
    pages = {
        REFERENCE / "options.md": {"options": _options()},
        REFERENCE / "commands.md": {"commands": commands},
        REFERENCE / "python.md": {"fixtures": _fixtures(), "hooks": _hooks()},
        REFERENCE / "rules.md": {"rules": _rules()},
    }
    files = {ROOT / "schemas" / f"{name}.json": _schema(of) for name, of in SCHEMAS.items()}
    files[ROOT / "pytest_trt/catalog/api.json"] = _release_names()
    return files | {page: _filled(page, tables) for page, tables in pages.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
