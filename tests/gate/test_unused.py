"""Settings that match no file."""

import pytest
from support.branch import waiver
from support.history import TOML

NEED = "accepts = [{ x = [1, 84] }]"


@pytest.mark.parametrize("others", ["", f"models.m.{NEED}"])
def test_a_misspelt_name_fails(released, others):
    verdict = released(f"{others}\n[models.mm]\n{NEED}").run()
    assert verdict.errors == ["settings-unused"]
    assert verdict.finding("settings-unused")["model"] == "mm"
    assert verdict.finding("settings-unused")["line"] == 3


def test_a_renamed_file_does_not_shed_its_settings(released):
    history = released(f"models.m.{NEED}")
    history.engine("m2.engine")
    assert history.run("--trt-engine=m2.engine", "--trt-update").errors == ["settings-unused"]


def test_a_waiver_leaves_it_listed(released):
    verdict = released(f"models.mm.{NEED}\n{waiver('settings-unused', model='mm')}").run()
    assert verdict.status == 0
    assert "The settings of mm match no file" in verdict.gaps["trt-snapshots"]


@pytest.mark.parametrize("table", ["[models.n]", f'[models.n]\nengine = "n.engine"\n{NEED}'])
def test_a_model_that_another_job_checks(released, table):
    assert released(table).run().rules() == []


def test_configured_models_can_be_checked_one_at_a_time(history):
    history.engine(), history.engine("n.engine")
    history.write(TOML, f"models.m.{NEED}\nmodels.n.{NEED}")
    for name in "mn":
        assert history.run(f"--trt-engine={name}.engine", "--trt-update").rules() == []
    assert history.run().rules() == []
