"""The `contract` check under `--trt-against`."""

import shutil

import pytest
from support import zoo
from support.branch import AGAINST, ENGINE, waiver
from support.history import TOML
from support.replay import stand_in

M = "--trt-engine=m.engine"


class TestABlockedContract:
    @pytest.mark.parametrize("settings", [waiver("file-empty"), 'rules.file-empty = "info"'])
    def test_it_fails_whatever_becomes_of_the_cause(self, released, settings):
        history = released(settings)
        history.write("m.engine", "")
        verdict = history.run()
        assert (verdict.errors, verdict.ids("failed")) == (
            ["check-not-run"],
            ["m.engine::contract"],
        )
        history.write(TOML, f'rules.check-not-run = "info"\n{settings}\n' + waiver("check-not-run"))
        assert history.run().errors == ["check-not-run"]

    @pytest.mark.builder
    def test_a_failed_build(self, pytester, gate):
        zoo.Spec("(float[2] x) => (float[2] y) { y = NoSuchOperator(x) }").save(
            pytester.path / "m.onnx"
        )
        (pytester.path / TOML).write_text(waiver("build-failed"))
        verdict = gate("--trt-onnx=m.onnx", "--trt-gpu=optional")
        assert verdict.errors == ["check-not-run"]
        assert "stopped by build-failed" in verdict.output

    def test_a_damaged_snapshot(self, released):
        history = released(waiver("snapshot-invalid"))
        history.write("trt-snapshots/m.json", "{")
        assert history.run().errors == ["check-not-run"]

    def test_a_deleted_snapshot(self, released):
        history = released(waiver("snapshot-missing"))
        shutil.rmtree(history.path / "trt-snapshots")
        assert history.run(M, "--trt-against=HEAD").errors == ["check-not-run"]

    def test_a_snapshot_that_is_damaged_at_the_ref_can_be_replaced(self, released):
        history = released()
        history.write("trt-snapshots/m.json", "{")
        history.git.commit()
        shutil.rmtree(history.path / "trt-snapshots")
        history.paste(history.judge())
        assert history.judge().status == 0


def test_an_update_does_not_approve_itself(branch, replayed):
    assert replayed(*AGAINST).errors == ["dimension-frozen"]
    verdict = replayed(*AGAINST, "--trt-update")
    assert verdict.errors == ["dimension-frozen"]
    assert 'change = "axis 0: -1 -> 2, with y"' in verdict.output
    assert replayed(ENGINE).status == 0
    assert replayed(*AGAINST).errors == ["dimension-frozen"]


def test_a_new_model(branch, replayed):
    stand_in(branch / "n.engine", "static")
    verdict = replayed("--trt-engine=n.engine", "--trt-against=main", "--trt-update")
    assert (verdict.status, verdict.rules()) == (0, ["model-added", "snapshot-obsolete"])


def test_a_waived_broken_snapshot_hides_no_break(branch, replayed, configure_branch):
    (branch / "trt-snapshots/m.json").write_text("{")
    configure_branch(waiver("snapshot-invalid"))
    assert replayed(*AGAINST).errors == ["dimension-frozen"]


def test_deleting_the_snapshot_does_not_help(branch, replayed):
    shutil.rmtree(branch / "trt-snapshots")
    assert replayed(*AGAINST).errors == ["dimension-frozen", "snapshot-missing"]


def test_with_no_gpu_the_committed_snapshot_is_judged(branch, replayed, gate):
    replayed(ENGINE, "--trt-update")
    assert gate(*AGAINST, "--trt-gpu=optional").errors == ["dimension-frozen"]


def test_a_broken_snapshot_at_the_ref(branch, replayed, git):
    (branch / "trt-snapshots/m.json").write_text("{")
    git.commit()
    (branch / "trt-snapshots/m.json").unlink()
    verdict = replayed(ENGINE, "--trt-against=HEAD")
    assert "HEAD:trt-snapshots/m.json, line 1" in verdict.finding("snapshot-invalid")["message"]
