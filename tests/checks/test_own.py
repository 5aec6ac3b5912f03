"""Checks that a user adds."""

import shutil

import pytest
from support.plans import ROOT
from support.replay import stand_in

from pytest_trt import Executor, Session

EXAMPLE = ROOT / "examples/own-check/conftest.py"


class TestExampleCheck:
    def test_it_is_short(self):
        assert len(EXAMPLE.read_text().splitlines()) < 40

    def test_it_is_an_item_and_shows_in_every_report(self, repo, monkeypatch):
        repo.engine("logits"), shutil.copy(EXAMPLE, repo.path)
        monkeypatch.setenv("GITHUB_ACTIONS", "true")
        verdict = repo.check("--trt-report=r.html", "--trt-report=r.md", "--junitxml=r.xml")
        assert verdict.ids("failed") == ["m.engine::softmax"]
        assert verdict.finding("not-probabilities")["tensor"] == "scores"
        assert "::error title=" in verdict.output
        for name in ("r.html", "r.md", "r.xml"):
            assert "not-probabilities" in (repo.path / name).read_text(encoding="utf-8")

    def test_its_rule_has_levels_and_waivers(self, repo):
        repo.engine("logits"), shutil.copy(EXAMPLE, repo.path)
        settings = repo.path / "pytest-trt.toml"
        settings.write_text('rules.not-probabilities = "warning"')
        assert repo.check().rules("warning") == ["not-probabilities"]
        waiver = 'model = "m", rule = "not-probabilities", reason = "agreed", expires = 2999-01-01'
        settings.write_text(f"waivers = [{{ {waiver} }}]")
        assert repo.check().finding("not-probabilities")["waived"]

    def test_a_healthy_engine_passes(self, repo):
        repo.engine("probabilities"), shutil.copy(EXAMPLE, repo.path)
        assert repo.check().data["checks"][-1] == {
            "id": "m.engine::softmax",
            "outcome": "passed",
            "note": "added up 2 rows",
        }

    def test_it_points_to_the_check_that_it_depends_on(self, pytester, gate):
        stand_in(pytester.path / "m.engine", "damaged-0"), shutil.copy(EXAMPLE, pytester.path)
        verdict = gate("--trt-engine=m.engine", replay=True)
        assert verdict.gaps["m.engine::softmax"].endswith("reported by m.engine::load")


def own_checks(pytester, source):
    pytester.makeconftest(f"from pytest_trt import *\ndef pytest_trt_add_checks():\n    {source}")


def test_a_check_sees_only_the_documented_members():
    def members(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    documented = {"name", "contract", "bindings", "snapshot", "plan_path", "files_of", "run"}
    assert members(Session) == documented
    assert members(Executor) == {"run"}


def test_a_session_and_an_executor_run_the_engine(repo):
    repo.engine("probabilities")
    (repo.path / "conftest.py").write_text(
        "from pytest_trt import *\n"
        "def mine(session):\n"
        "    scores, again = session.run()['scores'], Executor(session).run()['scores']\n"
        "    yield Note(f'{session.name} {session.plan_path().name} {scores.sum():.0f}')\n"
        "    yield Note(f'{(scores == again).all()} {session.snapshot()}')\n"
        "def pytest_trt_add_checks():\n"
        "    return [Check('mine', mine)]\n"
    )
    assert repo.check().data["checks"][-1]["note"] == "m m.engine 2; True None"


@pytest.mark.parametrize(("required", "errors"), [(False, []), (True, ["check-not-run"])])
def test_a_required_check_fails_when_its_cause_is_lowered(pytester, gate, required, errors):
    (pytester.path / "m.engine").touch()
    (pytester.path / "pytest-trt.toml").write_text('rules.file-empty = "warning"')
    own_checks(pytester, f"return [Check('mine', lambda s: s.contract(), required={required})]")
    assert gate("--trt-engine=m.engine", "-k", "mine", replay=True).errors == errors


def test_a_check_across_two_engines_with_cases(pytester, gate):
    stand_in(pytester.path / "a.engine", "relu"), stand_in(pytester.path / "b.engine", "static")
    pytester.makeconftest("""
        from pytest_trt import Check, Rule
        UNFIT = Rule("unfit", "error", "", "", "Make them fit.")

        def feeds(session, other):
            (next_stage,) = session.files_of(other)
            if session.contract().outputs["y"].shape != next_stage.contract().inputs["x"].shape:
                yield UNFIT.finding(f"y does not fit {other}.")

        def pytest_trt_add_checks():
            return [Check("feeds", feeds, [UNFIT], lambda s: s.name == "a", lambda s: "ab")]
    """)
    verdict = gate("--trt-engine=.", "-k", "feeds", replay=True)
    assert verdict.ids("passed") == ["a.engine::feeds[a]"]
    assert verdict.ids("failed") == ["a.engine::feeds[b]"]


@pytest.mark.parametrize(
    ("source", "rule", "words"),
    [
        ("return [Check('mine', lambda session: 1 / 0)]", "hook-failed", "conftest.py:3"),
        ("return [Check('mine', lambda session: ['bad'])]", "usage-error", "yielded 'bad'"),
        (
            "return [Check('mine', lambda s: s.files_of('n'))]",
            "usage-error",
            "n, which is not selected",
        ),
        ("return [Check('mine', lambda session: False)]", "hook-failed", "not iterable"),
        ("return [Check('mine', lambda session: (yield Note('')) or 1)]", "hook-failed", "returns"),
        (
            "import pytest; return [Check('mine', lambda s: pytest.skip())]",
            "hook-failed",
            "conftest",
        ),
    ],
)
def test_a_faulty_check_fails(pytester, gate, source, rule, words):
    stand_in(pytester.path / "m.engine", "relu"), own_checks(pytester, source)
    verdict = gate("--trt-engine=m.engine", "-k", "mine")
    assert (verdict.errors, words in verdict.output) == ([rule], True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("return [Check('load', print)]", "there already is a check load"),
        ("return [Check('a::b', print)]", "one-word name"),
        ("return [Check('mine', print, subject='project')]", 'has to be "file"'),
        ("return [print]", "is not a Check"),
        ("return Check('mine', print)", "not iterable"),
        ("return [Check('mine', print, Rule('a', 'info', '', '', ''))]", "in a list"),
        ("return [Check('mine', print, applies=lambda session: 1 / 0)]", "conftest.py:3"),
        ("return [Check('mine', print, cases=lambda session: 'aa')]", "two cases"),
        (
            "return [Check('mine', print, [Rule('not-ready', 'info', '', '', '')])]",
            "a rule not-ready",
        ),
    ],
)
def test_a_check_that_cannot_be_registered(pytester, gate, source, words):
    stand_in(pytester.path / "m.engine", "relu"), own_checks(pytester, source)
    verdict = gate("--trt-engine=m.engine")
    assert (verdict.status, words in verdict.output) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_check_that_pytest_finds_in_another_checkout_is_not_lost(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.mkdir("unit") / "conftest.py").write_text("def pytest_trt_add_checks(): return []")
    (pytester.path / "unit/.git").mkdir()
    (pytester.path / "unit/test_it.py").write_text("def test_it(): pass")
    verdict = gate("--trt-engine=m.engine", "--trt-update", replay=True)
    assert (verdict.status, "too late" in verdict.output) == (pytest.ExitCode.USAGE_ERROR, True)
    assert "A hook removed" not in verdict.output
