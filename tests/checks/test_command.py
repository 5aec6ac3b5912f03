"""`command`, as the gate's item `build`."""

import shutil
from pathlib import Path

import pytest
from support import machine
from support.commands import SHAPES, TRTEXEC, builder, table, tensors
from support.faulty_models import MODELS
from support.machine import needs_rtx
from support.plans import plan_bytes
from support.verdicts import note
from support.zoo import Spec

FP16 = "config.set_flag(trt.BuilderFlag.FP16)"
NO_CUDA = "python -c \"raise RuntimeError('No CUDA GPUs are available')\""
SNAPSHOTS = Path(__file__).parents[1] / "recorder/snapshots"


@needs_rtx
class TestWithNoGpu:
    def test_a_builder_gives_the_snapshot_of_the_same_flags(self, team):
        recorded = team.snapshot_of(FP16)
        shutil.rmtree(team.path / "trt-snapshots")
        team.write("pytest-trt.toml", f'[models.m]\nonnx = "m.onnx"\nbuild = "--fp16 {SHAPES}"')
        assert recorded == team.update()

    def test_a_lower_max_batch_fails(self, team):
        team.update()
        team.write("build.py", builder().replace("(8, 4)", "(4, 4)"))
        assert "profile-narrowed" in team.run().errors

    def test_an_exporter_that_stops_asking_for_fp16_fails(self, team):
        team.snapshot_of(FP16)
        team.write("build.py", builder())
        assert "precision-changed" in team.run().errors

    def test_the_report_has_the_model_and_the_names_that_were_used(self, team):
        team.snapshot_of(FP16)
        recorded = team.run().data["models"][0]["command"]
        assert recorded["onnx"] == "m.onnx"
        assert recorded["api_names"]["BuilderFlag.FP16"] == "build.py:13"
        assert "IBuilderConfig.get_flag" not in recorded["api_names"]

    def test_a_failure_shows_the_end_of_the_output_once(self, team):
        team.configure("seq 1000; echo broken >&2; exit 3")
        verdict = team.run()
        finding = verdict.finding("command-failed")
        assert verdict.errors == ["command-failed"]
        assert verdict.ids("failed") == ["m.engine::build"]
        assert finding["message"] == "The command exited with status 3."
        assert finding["log"][-2:] == ["1000", "broken"]
        assert len(finding["log"]) == 30
        assert "\n    broken\n" in verdict.output

    def test_an_engine_that_was_already_there_fails(self, team):
        team.write("m.engine", "old")
        team.configure("test -f m.engine || python build.py")
        assert team.run().errors == ["engine-not-written"]

    def test_the_engine_that_was_written_instead_is_named(self, team):
        team.configure("python build.py", engine="PATH/TO/ENGINE")
        assert team.run().finding("engine-not-written")["message"].endswith("It wrote m.engine.")

    @pytest.mark.parametrize("junk", [": >", "echo text >", "gzip -c plan >"])
    def test_a_file_that_is_no_plan_fails(self, team, junk):
        team.configure(f"{TRTEXEC.replace('m.engine', 'plan')}; {junk} m.engine")
        assert team.run().errors == ["engine-not-written"]

    def test_a_plan_from_elsewhere_has_lost_the_settings(self, team):
        team.update()
        (team.path / "downloaded").write_bytes(plan_bytes("10.3.0.26"))
        team.configure("cp downloaded m.engine")
        assert team.run().errors == ["contract-unverified"]

    def test_a_glob_finds_an_engine_whose_name_the_script_chooses(self, team):
        team.configure(TRTEXEC.replace("m.engine", "m-$$.engine"), engine="m-*.engine")
        assert tensors(team.update(), "shape") == {"x": [-1, 4], "y": [-1, 4]}

    def test_a_glob_must_not_match_two_new_engines(self, team):
        team.configure(f"{TRTEXEC} && cp m.engine n.engine", engine="*.engine")
        assert "m.engine, n.engine" in team.run().finding("usage-error")["message"]

    def test_for_a_command_that_needs_cuda_the_snapshot_stands_in(self, team):
        team.update()
        team.configure(NO_CUDA)
        verdict = team.run()
        assert verdict.status == 0
        assert verdict.gaps["m.engine::build"].endswith("No CUDA GPUs are available")

    def test_such_a_command_needs_a_snapshot(self, team):
        team.configure(NO_CUDA)
        assert team.run().errors == ["snapshot-missing"]
        assert team.run("--trt-update").errors == ["snapshot-not-written"]

    def test_such_a_command_fails_unless_the_gpu_is_optional(self, team, gate):
        team.update()
        team.configure(NO_CUDA)
        assert "gpu-missing" in gate("--trt").errors

    def test_a_build_counts_though_a_later_step_needs_cuda(self, team):
        team.update()
        team.configure(f"{TRTEXEC.replace('8x4', '4x4')} && {NO_CUDA}")
        assert "profile-narrowed" in team.run().errors

    def test_a_given_engine_is_checked_without_the_command(self, team):
        team.configure("touch ran")
        team.write("other.engine", "")
        team.run("--trt-engine=m=other.engine")
        assert not (team.path / "ran").exists()

    def test_collecting_runs_nothing(self, team):
        team.configure("touch ran")
        assert "m.engine::reference" in team.run("--collect-only", "-q").output
        assert not (team.path / "ran").exists()

    def test_a_command_that_runs_the_gate_is_refused(self, team):
        team.configure("python -m pytest --trt --trt-gpu=optional")
        assert "runs pytest-trt itself" in team.run().output

    def test_a_plan_in_a_triton_repository_gets_its_config_checked(self, team):
        config = 'backend: "tensorrt"\nmax_batch_size: 16\n'
        team.write("models/m/config.pbtxt", config)
        plan = "models/m/1/model.plan"
        team.configure(f"mkdir -p models/m/1; {TRTEXEC.replace('m.engine', plan)}", engine=plan)
        assert team.run("--trt-update").ids("failed") == [f"{plan}::triton"]
        team.write("models/m/config.pbtxt", config.replace("16", "8"))
        assert team.run("--trt-update").errors == []


@needs_rtx
class TestAgainstARef:
    @pytest.fixture
    def release(self, team, git):
        def release():
            git("init", "-b", "main")
            team.update()
            git.commit()

        return release

    @pytest.mark.parametrize("kept", ["", 'onnx = "m.onnx"'])
    def test_going_from_script_to_command_passes(self, team, release, kept):
        team.write("build.sh", f"{TRTEXEC} --fp16")
        team.write("pytest-trt.toml", '[models.m]\nonnx = "m.onnx"\nscript = "build.sh"')
        release()
        team.configure("bash build.sh", kept)
        assert team.run("--trt-against=HEAD").errors == []

    def test_going_from_copied_flags_to_command_passes(self, team, release):
        team.write("pytest-trt.toml", f'[models.m]\nonnx = "m.onnx"\nbuild = "{SHAPES}"')
        release()
        team.configure("python build.py")
        assert team.run("--trt-against=HEAD").errors == []

    @pytest.mark.parametrize(
        "keys", ['engine = "m.engine"', f'onnx = "m.onnx"\nbuild = "{SHAPES}"']
    )
    def test_dropping_the_command_weakens_the_gate(self, team, release, keys):
        release()
        team.write("pytest-trt.toml", f"[models.m]\n{keys}")
        assert "command: python build.py -> none" in team.run("--trt-against=HEAD").output

    @pytest.mark.parametrize("keys", ['onnx = "m.onnx"\nreference = false', ""])
    def test_dropping_the_reference_weakens_the_gate(self, team, release, keys):
        team.configure("python build.py", 'onnx = "m.onnx"')
        release()
        team.configure("python build.py", keys)
        assert team.run("--trt-against=HEAD").errors == ["gate-weakened"]

    def test_a_command_that_starts_to_need_a_gpu_weakens_the_gate(self, team, release):
        release()
        team.configure(NO_CUDA)
        assert team.run("--trt-against=HEAD").errors == ["gate-weakened"]
        shutil.rmtree(team.path / "trt-snapshots/baselines")
        assert team.run("--trt-against=HEAD").errors == ["baseline-changed"]

    def test_an_update_does_not_approve_a_break(self, team, release):
        release()
        team.write("build.py", builder(FP16))
        team.update()
        assert team.run("--trt-against=HEAD").errors == ["precision-changed"]


CLASSIFIER = Spec(
    "(float[N,4] x) => (float[N,4] y) { m = MatMul(x, w) y = Softmax(m) }", weights=(4, 4)
)
ON_8 = {
    "python": "python build.py",
    "polygraphy": "python -c 'from polygraphy.tools._main import main; exit(main())' convert m.onnx"
    " -o m.engine --convert-to trt --fp16 --trt-min-shapes x:[1,4] --trt-opt-shapes x:[2,4]"
    " --trt-max-shapes x:[8,4]",
    "shell": "bash build.sh",
}
EVERY_CHECK = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 2"


@pytest.fixture(params=ON_8)
def for_tensorrt_8(request, team):
    """Each kind of build, with the snapshot that it gives with no GPU."""
    CLASSIFIER.save(team.path / "m.onnx")
    team.write("build.py", builder(FP16, "config.max_workspace_size = 1 << 28"))
    team.write(
        "build.sh",
        "set -eu\nTRTEXEC=/usr/src/tensorrt/bin/trtexec\nif true; then PRECISION=--fp16; fi\n"
        f"$TRTEXEC {TRTEXEC.partition(' ')[2]} $PRECISION "
        "--tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN",
    )
    team.configure(ON_8[request.param], f'target.tensorrt = "8.5"\n{EVERY_CHECK}')
    return (SNAPSHOTS / f"{request.param}.json").read_text()


@needs_rtx
def test_the_stand_in_gives_the_snapshot_that_tensorrt_8_is_held_to(team, for_tensorrt_8):
    team.update()
    assert (team.path / "trt-snapshots/m.json").read_text() == for_tensorrt_8


@pytest.mark.gpu
class TestOnAGpu:
    @pytest.fixture
    def module(self):
        return machine.installed().module

    def test_tensorrt_8_passes_with_the_snapshot_of_no_gpu(self, team, gate, for_tensorrt_8):
        machine.require("TensorRT 8")
        team.write("trt-snapshots/m.json", for_tensorrt_8)
        verdict = gate("--trt")
        assert verdict.errors == [], verdict.output
        assert set(verdict.outcomes.values()) == {"passed"}
        assert "m.onnx matched" in note(verdict, "reference")

    def test_an_engine_that_is_loaded_and_saved_again_is_known(self, team, gate, module):
        save = """
            plan = builder.build_serialized_network(network, config)
            engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
            open('m.engine', 'wb').write(engine.serialize())
        """
        team.write(
            "build.py", builder("config.clear_flag(trt.BuilderFlag.TF32)", save=save, module=module)
        )
        team.configure("python build.py", 'depends = ["m.onnx"]')
        assert team.update()["builder_config"] == {"flags": ["-TF32"]}
        verdict = gate("--trt")
        assert verdict.data["verdict"] == "passed"
        assert note(verdict, "build").startswith("nothing has changed")

    def test_a_build_that_is_not_recorded_is_a_listed_limit(self, team, gate, module):
        team.write("build.py", builder(module=module))
        team.update()
        shutil.copy(team.path / "m.engine", team.path / "compiled.bin")
        team.configure("cp compiled.bin m.engine")
        assert gate("--trt").errors == ["contract-unverified"]
        assert "builder_config" not in team.update()
        verdict = gate("--trt")
        assert verdict.status == 0
        assert verdict.gaps["m.engine::build"].startswith("the builder's settings")

    def test_a_network_with_no_onnx_model_runs(self, team, gate, module):
        layers = """
            x = network.add_input('x', trt.float32, (-1, 4))
            y = network.add_activation(x, trt.ActivationType.RELU).get_output(0)
            y.name = 'y'
            network.mark_output(y)
        """
        team.write("build.py", builder(parse=layers, module=module))
        team.update()
        assert gate("--trt").data["verdict"] == "passed"

    def test_with_no_trtexec_our_builder_does_its_work(self, team, gate):
        machine.require("TensorRT-RTX")
        team.configure(TRTEXEC)
        team.update()
        assert gate("--trt").data["verdict"] == "passed"


class TestWithAnInstalledTrtexec:
    """A script takes its place, and writes an engine that has been built before."""

    @pytest.fixture
    def built(self, repo):
        def configure(model, more=""):
            repo.engine(model, "built.bin"), repo.onnx(model, "m.onnx")
            (trtexec := repo.path / "trtexec").write_text("#!/bin/sh\ncp built.bin m.engine")
            trtexec.chmod(0o755)
            flags = MODELS[model].flags_for(repo.library, not repo.is_recorded)
            line = f"PATH=$PWD:$PATH; trtexec --onnx=m.onnx --saveEngine=m.engine {flags}"
            (repo.path / "pytest-trt.toml").write_text(table(line, more=more))
            return repo.configured("--trt-update")

        return configure

    def test_the_engine_is_compared_with_the_model_that_it_was_built_from(self, built):
        verdict = built("chain")
        assert set(verdict.outcomes.values()) == {"passed"}
        assert note(verdict, "reference").startswith("m.onnx matched")

    def test_a_wrong_answer_is_bisected_with_nothing_restated(self, repo, built, command):
        repo.onnx("chain")
        remedy = built("chain-off", 'reference = "ref.onnx"').finding("reference-mismatch")[
            "remedy"
        ]
        assert remedy.endswith("pytest-trt bisect m.engine --reference=ref.onnx")
        assert command("bisect", "m.engine").finding("node-at-fault")["tensor"] == "k"
        assert command("bisect", "m.onnx").finding("node-at-fault")["tensor"] == "k"
