"""Baselines and golden files that a change replaces."""

import pytest
from support.history import TOML


class TestBaselines:
    BUDGET = "trt-snapshots/baselines/m/h100/budget.json"

    @pytest.mark.parametrize("file", [BUDGET, "golden/m-profile0-max.npz", "golden/m-sample-a.npz"])
    def test_one_that_changes_needs_a_waiver_each_time(self, history, released, file):
        history.write(file, "[1]")
        released('models.m.reference = "golden"')
        history.write(file, "[2]")
        verdict = history.judge()
        assert (verdict.errors, verdict.finding("baseline-changed")["file"]) == (
            ["baseline-changed"],
            file,
        )
        history.paste(verdict)
        assert history.judge().status == 0
        history.git.commit()
        history.write(file, "[3]")
        assert history.judge().errors == ["baseline-changed"]
        (history.path / file).unlink()
        assert history.judge().errors == ["baseline-changed"]

    @pytest.mark.parametrize("moved_to", ["s/cat2.npz", "s/old/cat.npz", "cat.npz"])
    def test_a_sample_cannot_leave_its_golden_file_behind(self, history, released, moved_to):
        for file in ("s/cat.npz", "s/dog.npz", "s/new.npz", "golden/m-sample-cat.npz"):
            history.write(file, "1")
        released('models.m = { reference = "golden", samples = "s" }')
        (history.path / "s/new.npz").unlink()
        assert history.judge().errors == []
        (history.path / "s/cat.npz").unlink()
        history.write(moved_to, "1")
        assert history.judge().finding("gate-weakened")["change"] == "samples: cat -> none"

    def test_what_replaces_nothing(self, history, released):
        history.write(self.BUDGET, "[\n1]\n")
        history.write("golden/m-large-profile0-max.npz", "1")
        released('models.m.reference = "golden"')
        history.write(self.BUDGET, "\ufeff[\r\n1]\r\n")
        history.write(self.BUDGET.replace("h100", "a10"), "[2]")
        history.write("golden/m-large-profile0-max.npz", "2")
        assert history.judge().rules() == []

    def test_golden_files_in_a_new_place_are_compared_with_the_old(self, history, released):
        history.write("golden/m-profile0-max.npz", "1")
        released('models.m.reference = "golden"')
        history.write(TOML, 'models.m.reference = "fresh/out.npz"')
        history.write("fresh/out-profile0-max.npz", "1")
        assert history.judge().errors == []
        history.write("fresh/out-profile0-max.npz", "2")
        assert history.judge().errors == ["baseline-changed"]


@pytest.mark.parametrize("pattern", ["s", "s/*.npz", "**/[a-z]*.npz"])
def test_a_committed_sample_cannot_stop_running(history, released, pattern):
    history.write("s/cat.npz", "1"), history.write("s/dog.npz", "2")
    released(f'models.m.samples = "{pattern}"')
    (history.path / "s/cat.npz").rename("s/kitten.npz")
    assert history.judge().errors == []
    history.write(TOML, 'models.m.samples = "s/dog.npz"')
    assert history.judge().finding("gate-weakened")["change"] == "samples: cat -> none"
