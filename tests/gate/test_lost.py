"""Models that a project knows of, and that a run has no file for."""

import pytest
from support.history import TOML


@pytest.mark.parametrize("pattern", ["a=b", "a=b/*.engine", "a=b/?.engine", "a=b/[mno].engine"])
class TestALostEngine:
    @pytest.fixture
    def select(self, history, pattern):
        history.engine("a=b/m.engine"), history.engine("a=b/n.engine")
        history.release(f"--trt-engine={pattern}")
        (history.path / "a=b/n.engine").unlink()
        return f"--trt-engine={pattern}"

    def test_it_is_listed(self, history, select):
        assert "n, for which no file" in history.run(select).gaps["trt-snapshots"]

    @pytest.mark.parametrize("option", ["--trt-against=HEAD", "--trt-require-all"])
    def test_it_fails_in_ci(self, history, select, option):
        assert history.run(select, option).finding("model-removed")["model"] == "n"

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
    assert history.judge(f"--trt-engine={pattern}").errors == []
