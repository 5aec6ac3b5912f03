"""Saving built engines."""

import hashlib

import onnx
import pytest
from support import zoo
from support.machine import needs_rtx
from support.plans import plan_bytes

from pytest_trt.files.cache import cache_folder

pytestmark = needs_rtx
SAVE = "--trt-save=out"


class TestSaving:
    def test_the_saved_file_is_the_checked_one(self, pytester, check_onnx, cached_engines):
        (saved,) = check_onnx("", "--trt-save=out", "-n", "2", isolated=True).data["saved"]
        data = (pytester.path / "out/m.engine").read_bytes()
        assert (saved["file"], saved["sha256"]) == (
            "out/m.engine",
            hashlib.sha256(data).hexdigest(),
        )
        assert data == cached_engines()[0].read_bytes()

    def test_a_failed_run_saves_nothing(self, pytester, check_onnx):
        zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
        verdict = check_onnx("", SAVE)
        assert verdict.rules() == ["dimension-changed", "engine-not-saved"]
        assert verdict.errors == ["dimension-changed"]
        assert not (pytester.path / "out").exists()

    @pytest.mark.parametrize(
        "narrowing",
        [
            ("-k", "build"),
            ("--deselect=m.onnx::contract",),
            ("m.onnx::build",),
            ("--trt-shapes=x:2x3",),
        ],
    )
    def test_nothing_is_saved_until_every_check_has_run(self, pytester, check_onnx, narrowing):
        assert check_onnx("", SAVE, *narrowing).errors == ["engine-not-saved"]
        assert not (pytester.path / "out").exists()

    def test_a_pipelines_checks_are_the_models_too(self, pytester, check_onnx):
        (pytester.path / "pytest-trt.toml").write_text('pipelines.p.links = ["m:y -> m:x"]')
        verdict = check_onnx("", SAVE, "-k", "not links")
        assert "pipelines.p::links" in verdict.finding("engine-not-saved")["message"]

    def test_a_model_that_nothing_here_builds_is_an_error(self, check_onnx):
        assert check_onnx("--fp16", SAVE, "--trt-update").errors == ["engine-not-saved"]

    def test_a_place_that_does_not_do(self, check_onnx):
        assert check_onnx("--saveEngine=m.onnx", SAVE).status == 4
        assert check_onnx("--onnx=other.onnx --saveEngine=other.engine", SAVE).status == 4
        assert check_onnx("--saveEngine=m.onnx/m.engine", SAVE).errors == ["save-failed"]
        assert check_onnx("--saveEngine=trt-snapshots", SAVE).errors == ["save-failed"]

    @pytest.mark.parametrize("content", [b"the model's weights", plan_bytes("10.5.0.18")])
    def test_only_a_plan_of_the_same_product_is_replaced(self, pytester, check_onnx, content):
        (pytester.path / "precious").write_bytes(content)
        assert check_onnx("--saveEngine=precious", SAVE).errors == ["save-failed"]
        assert (pytester.path / "precious").read_bytes() == content

    def test_both_places_are_written_and_rewritten(self, check_onnx):
        for _ in range(2):
            saved = check_onnx("--onnx=a/m.onnx --saveEngine=b.plan", SAVE).data["saved"]
            assert [entry["file"] for entry in saved] == ["out/m.engine", "b.plan"]


class TestALink:
    OLD = plan_bytes("1.4.0.76", rtx=True)

    @pytest.fixture
    def stored(self, pytester):
        (path := pytester.mkdir("store") / "v1").write_bytes(self.OLD)
        return path

    def test_one_in_the_folder_is_replaced(self, pytester, check_onnx, stored):
        check_onnx("", SAVE)
        engine, manifest = pytester.path / "out/m.engine", pytester.path / "out/m.manifest.json"
        text = manifest.rename(stored.with_name("v1.json")).read_text() + " "
        stored.with_name("v1.json").write_text(text)
        engine.unlink()
        engine.symlink_to("../store/v1")
        manifest.symlink_to("../store/v1.json")
        assert check_onnx("--saveEngine=trt-snapshots", SAVE).errors == ["save-failed"]
        assert str(engine.readlink()) == "../store/v1"
        assert check_onnx("", SAVE).status == 0
        assert not engine.is_symlink()
        assert stored.read_bytes() == self.OLD
        assert stored.with_name("v1.json").read_text() == text

    @pytest.mark.parametrize(("mode", "is_kept"), [(0o644, False), (0o444, True)])
    def test_one_that_the_user_names_is_followed_unless_to_a_store(
        self, pytester, check_onnx, stored, mode, is_kept
    ):
        stored.chmod(mode)
        (pytester.path / "b.plan").symlink_to(stored)
        (pytester.path / "out").symlink_to(pytester.mkdir("releases"))
        assert check_onnx("--saveEngine=b.plan", SAVE).status == 0
        new = (pytester.path / "releases/m.engine").read_bytes()
        assert (pytester.path / "b.plan").read_bytes() == new
        assert stored.read_bytes() == (self.OLD if is_kept else new)


class TestAPastedLine:
    OLD = plan_bytes("1.4.0.76", rtx=True)

    def test_it_saves_nothing_by_itself(self, pytester, check_onnx):
        (pytester.path / "m.engine").write_bytes(self.OLD)
        verdict = check_onnx("--saveEngine=m.engine")
        assert (verdict.status, verdict.rules()) == (0, ["flag-not-applied"])
        assert (pytester.path / "m.engine").read_bytes() == self.OLD

    @pytest.mark.parametrize("way", ["{outside}", "link", "out/../link"])
    def test_it_never_leads_out_of_the_repository(self, pytester, check_onnx, tmp_path, way):
        (tmp_path / "m.engine").write_bytes(self.OLD)
        (pytester.path / "link").symlink_to(tmp_path)
        verdict = check_onnx(f"--saveEngine={way.format(outside=tmp_path)}/m.engine", SAVE)
        assert [entry["file"] for entry in verdict.data["saved"]] == ["out/m.engine"]
        assert "out of the repository" in verdict.finding("flag-not-applied")["message"]
        assert (tmp_path / "m.engine").read_bytes() == self.OLD


@pytest.mark.parametrize("private", ["m.onnx", "weights.bin"])
def test_no_one_else_can_read_a_private_models_weights(pytester, gate, usual_umask, private):
    path = zoo.Spec(zoo.DENSE, weights=(256, 256)).save(pytester.path / "m.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    (pytester.path / private).chmod(0o600)
    assert gate("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update", SAVE).status == 0
    cached = (cache_folder() / "engines").glob("*.[jp]*")
    modes = [file.stat().st_mode & 0o777 for file in (*cached, pytester.path / "out/m.engine")]
    assert modes == [0o600] * 3
