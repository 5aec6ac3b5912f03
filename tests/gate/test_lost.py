"""Models that a project knows of, and that a run has no file for."""

import pytest
from support.branch import waiver
from support.history import TOML


@pytest.mark.parametrize("pattern", ["a=b", "a=b/*.engine", "a=b/?.engine", "a=b/[mno].engine"])
class TestALostEngine:
    @pytest.fixture
    def select(self, history, pattern):
        history.engine("a=b/m.engine"), history.engine("a=b/n.engine")
        history.release(f"--trt-engine={pattern}")
        (history.path / "a=b/n.engine").unlink()
        return f"--trt-engine={pattern}"

    @pytest.mark.parametrize("option", ["-q", "--trt-update", "--trt-against=HEAD"])
    def test_it_fails(self, history, select, option):
        verdict = history.run(select, option)
        assert verdict.errors == ["model-removed"]
        assert verdict.finding("model-removed")["model"] == "n"

    def test_a_waiver_leaves_it_listed(self, history, select):
        history.write(TOML, waiver("model-removed", model="n"))
        verdict = history.run(select)
        assert verdict.status == 0
        assert "n, for which no file" in verdict.gaps["trt-snapshots"]

    @pytest.mark.parametrize("option", ["-q", "--trt-against=HEAD"])
    def test_settings_that_name_no_file_do_not_excuse_it(self, history, select, option):
        history.write(TOML, "models.n.accepts = [{ x = [1, 84] }]")
        history.git.commit()
        assert history.run(select, option).errors == ["model-removed"]

    def test_dropping_its_path_does_not_excuse_it(self, history, select):
        history.write(TOML, 'models.n.engine = "a=b/n.engine"')
        history.git.commit()
        history.write(TOML, "[models.n]")
        assert history.judge(select).errors == ["gate-weakened"]

    def test_only_the_ref_can_say_that_another_job_has_it(self, history, select):
        history.write(TOML, "[models.n]")
        assert history.judge(select).errors == ["model-removed"]
        history.git.commit()
        assert history.judge(select).errors == []

    def test_a_configured_one(self, history, select):
        history.write(TOML, 'models.n.engine = "a=b/n.engine"')
        history.git.commit()
        assert history.judge(select).errors == ["model-removed"]


@pytest.mark.parametrize("pattern", ["[ab].engine", "a=a*.engine"])
def test_a_glob_does_not_lose_what_it_cannot_match(history, pattern):
    history.engine("a.engine"), history.engine("other.engine")
    history.release("--trt-engine=.")
    verdict = history.judge(f"--trt-engine={pattern}")
    assert verdict.errors == []
    assert set(verdict.gaps.values()) == {"deselected"}
