"""A waiver covers the change that it was given for, and no later one."""

import msgspec
import pytest
from support.branch import waiver
from support.history import TOML

from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Settings


class TestWaivers:
    def test_a_printed_one_covers_its_change_and_no_later_one(self, released):
        history = released()
        history.engine(width=85)
        verdict = history.judge()
        assert verdict.finding("dimension-changed")["change"] == "axis 1: 84 -> 85, with y"
        history.paste(verdict)
        assert history.judge().status == 0
        history.git.commit()

        history.engine(width=7)
        verdict = history.judge()
        assert verdict.errors == ["dimension-changed"]
        assert "it is for another change" in verdict.output

    def test_one_without_a_change_counts_only_where_it_is_added_or_altered(self, released):
        history = released()
        history.engine(width=85)
        history.write(TOML, waiver("dimension-changed"))
        assert history.judge().status == 0
        history.git.commit()

        history.engine(width=7)
        assert history.run().errors == ["snapshot-outdated"]  # With no ref, the waiver applies.
        verdict = history.judge()
        assert verdict.errors == ["dimension-changed"]
        assert "an earlier change added it" in verdict.output
        history.write(TOML, waiver("dimension-changed").replace("2999", "2998"))
        assert history.judge().status == 0

    def test_moving_the_project_does_not_make_one_new(self, history, monkeypatch):
        history.engine("a/m.engine")
        history.write(f"a/{TOML}", waiver("dimension-changed"))
        history.release("--trt-engine=a")
        history.git("mv", "a", "b")
        history.engine("b/m.engine", width=7)
        assert history.judge("--trt-engine=b").errors == ["dimension-changed"]
        monkeypatch.chdir("b")
        assert history.judge().errors == ["dimension-changed"]

    def test_it_is_printed_for_pyproject_toml_too(self, history):
        history.engine()
        history.write("pyproject.toml", "[tool.pytest-trt]\n")
        history.release()
        history.engine(batch=8)
        history.paste(history.judge())
        assert history.judge().status == 0

    @pytest.mark.parametrize("name", ['a "b" \\ #1', "é\u200b\x7f\n", "##[error]", "😀"])
    def test_any_name_can_be_pasted(self, name):
        finding = RULES["output-removed"].finding("gone", tensor=name, change=name)
        (refused,) = Policy(merged=()).apply("m", [finding])
        text = refused.remedy.partition(f"{TOML}:\n")[2]
        assert "##[" not in text
        assert all(line.isprintable() for line in text.split("\n"))
        waivers = msgspec.toml.decode(text, type=Settings).waivers
        assert Policy(waivers=waivers, merged=waivers).apply("m", [finding])[0].waived

    def test_only_the_gates_own_rule_needs_no_model(self, released):
        history = released()
        history.write(TOML, waiver("dimension-changed").replace('model = "m"', ""))
        assert "waivers[0] needs the `model`" in history.run().output
