"""Models that a change has removed."""

from support.branch import waiver
from support.replay import stand_in


def test_a_deleted_or_renamed_model(branch, replayed, configure_branch):
    (branch / "trt-snapshots/m.json").unlink()
    options = ("--trt-engine=renamed=m.engine", "--trt-against=main", "--trt-update")
    verdict = replayed(*options)
    assert (verdict.errors, verdict.ids("failed")) == (
        ["model-removed"],
        ["trt-snapshots::removed-models"],
    )
    configure_branch(waiver("model-removed"))
    assert replayed(*options).status == 0


def test_a_model_that_leaves_a_folder(branch, replayed, git):
    stand_in(branch / "m.engine", "relu")
    stand_in(branch / "n.engine", "relu")
    options = ("--trt-engine=.", "--trt-against=HEAD", "--trt-update")
    replayed(*options)
    git.commit()
    (branch / "n.engine").unlink()
    assert replayed(*options).errors == ["model-removed"]

    git.commit()  # Now git has no such file, as when engines are built in CI.
    assert "n, for which no file" in replayed(*options).gaps["trt-snapshots::removed-models"]
    stand_in(branch / "renamed.engine", "static")
    assert replayed(*options).errors == ["model-removed"]


def test_a_model_dropped_from_the_configuration(branch, replayed, configure_branch, git):
    configure_branch('models.m.engine = "m.engine"')
    git.commit()
    configure_branch('models.n.engine = "m.engine"')
    assert replayed("--trt", "--trt-against=HEAD", "--trt-update").errors == ["model-removed"]


def test_a_new_project_within_another_removes_nothing(
    branch, replayed, configure_branch, git, monkeypatch
):
    configure_branch('models.m.engine = "m.engine"')
    git.commit()
    monkeypatch.chdir(stand_in(branch / "sub/n.engine", "relu").parent)
    (branch / "sub/pytest-trt.toml").write_text('models.n.engine = "n.engine"')
    assert replayed("--trt", "--trt-against=HEAD", "--trt-update").rules() == ["model-added"]
