"""The real worker and the real TensorRT, with no GPU in sight."""

import pytest
from msgspec.structs import replace
from support import replay, zoo
from support.machine import needs_rtx
from support.plans import plan_bytes

from pytest_trt.facts.snapshot import MAX_PROFILES
from pytest_trt.files import snapshots
from pytest_trt.rules.contract.changes import compare, keep_known
from pytest_trt.session import ModelSession

ONNX = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update")


@pytest.fixture
def model(pytester):
    return zoo.HEALTHY["static"].save(pytester.path / "m.onnx")


class TestEngine:
    @pytest.fixture(autouse=True)
    def _engine(self, pytester):
        (pytester.path / "m.engine").write_bytes(plan_bytes())

    def test_no_gpu_is_one_failure_that_blames_the_runner(self, gate):
        verdict = gate("--trt-engine=m.engine")
        assert (verdict.errors, verdict.ids("passed")) == (["gpu-missing"], ["m.engine::file"])

    def test_optional_still_needs_a_snapshot(self, pytester, gate):
        options = ("--trt-engine=m.engine", "--trt-gpu=optional")
        assert gate(*options).errors == ["snapshot-missing"]
        assert gate(*options, "--trt-update").errors == ["snapshot-not-written"]
        contract = replay.reply("relu", "load").bindings.contract
        snapshots.write(pytester.path / "trt-snapshots/m.json", contract)
        verdict = gate(*options)
        assert (verdict.data["verdict"], len(verdict.gaps)) == ("incomplete", 5)

    def test_the_targets_version_needs_only_the_header(self, pytester, gate):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.3"')
        assert gate("--trt-engine=m.engine", "-k", "target").status == 0
        (pytester.path / "m.engine").write_bytes(plan_bytes("10.16.1.11"))
        assert gate("--trt-engine=m.engine", "-k", "target").errors == ["version-mismatch"]

    def test_commands_cannot_check(self, command):
        for arguments in (["inspect"], ["snapshot"], ["diff", "m.engine"]):
            verdict = command(*arguments, "m.engine")
            assert (verdict.status, set(verdict.errors)) == (2, {"gpu-missing"})
        assert command("doctor").status == 2


def test_a_tensorrt_that_is_not_there_builds_nothing(gate, model, monkeypatch):
    monkeypatch.setenv("PYTEST_TRT_LIBRARY", "tensorrt_dispatch")
    assert "tensorrt_dispatch" in gate(*ONNX).gaps["m.onnx::build"]


@needs_rtx
class TestOnnx:
    @pytest.mark.parametrize("name", zoo.HEALTHY)
    def test_the_network_gives_the_snapshot_that_the_engine_gave(self, pytester, command, name):
        spec = zoo.HEALTHY[name]
        spec.save(pytester.path / "m.onnx")
        verdict = command("snapshot", "m.onnx", f"--build={spec.flags}", "-o", "m.json")
        network = snapshots.read(pytester.path / "m.json", "")
        engine = replay.reply(name, "load").bindings.contract
        engine = replace(engine, builder_config=network.builder_config, builder_config_version=2)
        assert (network == engine) == (name != "clamped") == (not verdict.data["not_verified"])
        assert compare(engine, network) == compare(network, engine) == []
        assert keep_known(engine, network) == engine

    def test_the_contract_is_checked_and_the_rest_is_listed(self, gate, model):
        verdict = gate(*ONNX)
        assert verdict.data["verdict"] == "incomplete"
        assert verdict.ids("passed") == ["m.onnx::file", "m.onnx::build", "m.onnx::contract"]
        assert list(verdict.gaps) == verdict.ids("skipped")
        assert gate("--trt-onnx=m.onnx").errors == ["gpu-missing"]

    @pytest.mark.parametrize(
        ("flags", "words"),
        [
            ("", "gives no shapes for x"),
            ("--optShapes=X:1x3", "Did you mean x?"),
            ("--minShapes=x:4x3 --maxShapes=x:2x3", "min <= opt <= max"),
            ("--optShapes=x:1x4", "x cannot take [1, 4]"),
            ("--optShapes=x:1x3 --fp16", "FP16 would do nothing"),
            ("--optShapes=x:1x3 --inputIOFormats=fp16:chw", "cannot make it HALF"),
            ("--optShapes=x:1x3 --inputIOFormats=chw,chw", "needs one entry"),
        ],
    )
    def test_flags_that_do_not_suit_the_model(self, pytester, gate, flags, words):
        zoo.relu().save(pytester.path / "m.onnx")
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
        verdict = gate(*ONNX, f"--trt-build={flags}")
        assert (verdict.errors, verdict.ids("failed")) == (
            ["build-options-invalid"],
            ["m.onnx::build"],
        )
        assert words in verdict.output

    def test_a_parser_error_names_the_operator(self, pytester, gate):
        zoo.Spec("(float[2] x) => (float[2] y) { y = Frobnicate(x) }").save(
            pytester.path / "m.onnx"
        )
        verdict = gate(*ONNX)
        assert verdict.errors == ["build-failed"]
        assert "Frobnicate" in verdict.output

    def test_settings_for_a_tensor_that_is_not_there(self, pytester, gate, model):
        (pytester.path / "pytest-trt.toml").write_text("models.m.inputs.xx = { min = 0, max = 1 }")
        assert gate(*ONNX).errors == ["inputs-invalid"]

    def test_the_onnx_file_writes_the_snapshot_that_it_shares_with_its_engine(
        self, pytester, gate, model
    ):
        (pytester.path / "m.engine").write_bytes(plan_bytes())
        verdict = gate("--trt-engine=m.engine", *ONNX)
        assert (verdict.status, verdict.outcomes["m.onnx::contract"]) == (0, "passed")

    def test_a_cut_onnx_file(self, gate, model):
        model.write_bytes(model.read_bytes()[:30])
        assert gate(*ONNX).errors == ["build-failed"]

    def test_a_builder_does_not_stand_for_another_target(self, pytester, gate, model):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.3"')
        assert "does not show" in gate(*ONNX).gaps["m.onnx::target"]

    def test_names_as_users_have_them(self, pytester, gate):
        zoo.HEALTHY["static"].save(pytester.path / "mes modèles [v2]/Détecteur 1.ONNX")
        verdict = gate("--trt-onnx=mes modèles [v2]", *ONNX[1:])
        assert verdict.outcomes["mes modèles [v2]/Détecteur 1.ONNX::contract"] == "passed"
        assert (pytester.path / "trt-snapshots/Détecteur 1.json").exists()

    def test_a_folder_called_tensorrt_is_not_tensorrt(self, pytester, command):
        pytester.mkdir("tensorrt")
        pytester.syspathinsert()
        assert "tensorrt_rtx" in command("doctor").data["environment"]


def test_the_bindings_are_sent_once_and_not_with_each_check(exported, monkeypatch):
    sent, report = [], ModelSession.report
    monkeypatch.setattr(ModelSession, "report", lambda self: sent.append(report(self)) or sent[-1])
    exported.export(zoo.relu().graph, f"{zoo.BATCH} --fp16", "accepts = [{ x = [1, 3] }]")
    verdict = exported.run("--trt-update")
    assert [part.bindings is not None for part in sent] == [True, False]
    assert verdict.data["models"][0]["bindings"]["source"] == "graph"


def test_more_profiles_than_a_snapshot_holds_are_refused_before_the_build(pytester, command):
    flags = zoo.profiles(*[zoo.BATCH] * (MAX_PROFILES + 1))
    verdict = command("snapshot", zoo.relu().save(pytester.path / "m.onnx"), "--build", flags)
    assert "4,096 is the limit" in verdict.finding("build-options-invalid")["message"]
