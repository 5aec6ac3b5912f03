"""Annotations and the job summary."""

import re

from msgspec.structs import replace
from support.replay import stand_in

from pytest_trt.facts.findings import Report
from pytest_trt.reports.github import workflow_commands
from pytest_trt.rules.table import RULES


def commands(output):
    return [line for line in output.splitlines() if line.lstrip().startswith("::") or "##[" in line]


def test_an_annotation_is_on_the_snapshots_own_line(pytester, gate, in_actions, monkeypatch):
    pytester.mkdir(".git")
    monkeypatch.chdir(stand_in(pytester.path / "a,b/m.engine", "two-profiles").parent)
    (pytester.path / "a,b/pytest-trt.toml").write_text("")
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    snapshot = pytester.path / "a,b/trt-snapshots/m.json"
    snapshot.write_text(snapshot.read_text().replace("[16, 3]", "[32, 3]"))
    in_actions.write_text("an earlier step\n")

    (annotation,) = commands(gate("--trt-engine=m.engine", replay=True).output)
    line = snapshot.read_text().splitlines().index('          "max": [32, 3]') + 1
    place = f"file=a%2Cb/trt-snapshots/m.json,line={line}"
    assert annotation.startswith(
        f"::error {place},title=m%3A profile-narrowed (error)::x, profile 1"
    )
    assert in_actions.read_text().startswith("an earlier step\n## pytest-trt: failed")


def test_outside_actions_there_are_no_commands(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    assert commands(gate("--trt-engine=m.engine", replay=True).output) == []


def test_users_text_stays_text(pytester, gate, in_actions):
    stand_in(pytester.path / "m.engine", "relu")
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    snapshot = pytester.path / "trt-snapshots/m.json"
    name = r"::warning::a\n::stop-commands::b ##[error]c \u001b[2J ``` <img src=x> 100%0A"
    snapshot.write_text(snapshot.read_text().replace('"y"', f'"{name}"'))
    (pytester.path / "pytest-trt.toml").write_text(
        '[[waivers]]\nmodel = "m"\nrule = "input-added"\nexpires = 2999-01-01\n'
        'reason = "x\\n::error::y\\n````\\n# heading"'
    )
    in_actions.unlink()
    output = gate("--trt-engine=m.engine", "--trt-report=r.md", replay=True).output
    assert [line.split()[0] for line in commands(output)] == ["::error", "::warning"]
    assert ("\x1b" in output, "100%250A" in output) == (False, True)
    markdown = (pytester.path / "r.md").read_text()
    assert markdown == in_actions.read_text()
    outside = re.sub(r"^(`{3,})text\n.*?^\1$", "", markdown, flags=re.MULTILINE | re.DOTALL)
    assert all(line.startswith("##") for line in outside.splitlines() if line)


def test_the_gravest_annotations_come_first_and_the_rest_are_counted(tmp_path):
    def many(rule, number, **fields):
        return [replace(RULES[rule].finding(f"{n}"), **fields) for n in range(number)]

    findings = [
        *many("profile-widened", 9),
        *many("input-added", 1, level="info", waived="agreed"),
        *many("waiver-unused", 10),
        *many("waiver-added", 1),
        *many("tensor-reordered", 20),
        *many("load-failed", 1),
        *many("profile-narrowed", 1, witness={"x": (16,)}),
    ]
    report = Report(1, "failed", tuple(findings), (), (), (), (), (), None)
    lines = workflow_commands(report, tmp_path, tmp_path)
    assert [line.split()[0] for line in lines] == [
        f"::{level}" for level in ("error", "warning", "notice") for _ in range(10)
    ]
    titles = [re.search(r"title=([\w-]+)", line)[1] for line in lines]
    assert titles[:3] == ["profile-narrowed", "tensor-reordered", "load-failed"]
    assert (titles[10], titles[20], titles[29]) == (
        "waiver-added",
        "input-added",
        "profile-widened",
    )
    assert "Left out: 13 more errors (tensor-reordered)" in lines[9]
    assert "Left out: 2 more warnings (waiver-unused)" in lines[19]
