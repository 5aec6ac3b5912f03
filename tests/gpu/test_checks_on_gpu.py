"""The built-in checks, on real engines."""

import numpy as np
import pytest
from support import faults, machine, plans, zoo

pytestmark = [pytest.mark.gpu, pytest.mark.builder]

UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.fixture
def relu(pytester):
    return zoo.relu().build(pytester.path / "m.engine")


@pytest.mark.parametrize("name", zoo.HEALTHY)
def test_a_healthy_model_passes_and_agrees_with_its_network(pytester, gate, monkeypatch, name):
    machine.require("TensorRT-RTX")  # Only it builds without a GPU.
    spec = zoo.HEALTHY[name]
    spec.save(pytester.path / "m.onnx")
    options = ("--trt-onnx=m.onnx", f"--trt-build={spec.flags}")
    verdict = gate(*options, "--trt-update")
    assert set(verdict.outcomes.values()) == {"passed"}, verdict.output
    assert verdict.data["models"][0]["bindings"]["source"] == "engine"
    stored = pytester.path / "trt-snapshots/m.json"
    from_engine = stored.read_text()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    verdict = gate(*options, "--trt-gpu=optional")
    assert verdict.data["models"][0]["bindings"]["source"] == "network"
    assert (verdict.status, verdict.rules()) == (0, []), verdict.output
    if name != "clamped":  # There the network leaves a size unknown, which the update has to keep.
        stored.unlink()
    gate(*options, "--trt-gpu=optional", "--trt-update")
    assert stored.read_text() == from_engine


def test_nan_fails_until_the_inputs_suit_the_model(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    verdict = gate(*UPDATE)
    assert verdict.errors == ["output-not-finite"]
    assert "`inputs` or `samples`" in verdict.output

    configuration = pytester.path / "pytest-trt.toml"
    configuration.write_text("models.m.inputs.x = { min = 2, max = 9 }")
    assert gate(*UPDATE).status == 0

    np.savez(pytester.path / "three.npz", x=np.full((3, 3), 5, np.float32))
    configuration.write_text('models.m.samples = "*.npz"')
    verdict = gate(*UPDATE)
    assert verdict.status == 0
    assert verdict.outcomes["m.engine::run[sample-three]"] == "passed"


def test_a_sample_of_the_wrong_type_is_one_failure(pytester, gate, relu):
    np.savez(pytester.path / "wide.npz", x=np.ones((2, 3)))
    pytester.makefile(".toml", **{"pytest-trt": 'models.m.samples = "*.npz"'})
    verdict = gate(*UPDATE)
    assert verdict.errors == ["inputs-invalid"]
    assert "x is float32, and the array is float64" in verdict.output


def test_a_hook_supplies_inputs(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    pytester.makeconftest("""
        import numpy as np
        def pytest_trt_inputs(shapes):
            return {"x": np.full(shapes["x"], 3, np.float32)}
    """)
    assert gate(*UPDATE).status == 0


def test_a_stripped_plan_fails_and_a_refittable_one_passes(pytester, gate):
    machine.require("TensorRT 10")
    zoo.FAULTY["stripped"].build(pytester.path / "stripped.engine")
    zoo.Spec(zoo.DENSE, "--refit", weights=(256, 256)).build(pytester.path / "whole.engine")
    verdict = gate("--trt-engine=.", "--trt-update")
    assert [(f["model"], f["rule"]) for f in verdict.data["findings"]] == [
        ("stripped", "weights-stripped")
    ]


def test_an_engine_that_hangs(pytester, gate, relu):
    pytester.makeconftest(faults.HANGS)
    verdict = gate(*UPDATE, "--trt-timeout=20")
    assert (verdict.errors, verdict.outcomes["m.engine::load"]) == (["worker-timed-out"], "passed")


def test_a_damaged_plan_does_not_stop_the_good_one(pytester, gate):
    whole = zoo.CONVOLUTION.build(pytester.path / "good.engine").read_bytes()
    (pytester.path / "damaged.engine").write_bytes(plans.damaged(whole, 0))
    verdict = gate("--trt-engine=.", "-k", "load", "--trt-timeout=20")  # It must never be run.
    assert verdict.ids("failed") == ["damaged.engine::load"]
    assert verdict.ids("passed") == ["good.engine::load"]


def test_a_plan_behind_a_prefix_runs_with_a_warning(gate, relu):
    relu.write_bytes(plans.with_prefix(relu.read_bytes()))
    verdict = gate(*UPDATE)
    assert (verdict.status, verdict.rules()) == (0, ["file-has-prefix"])


def test_compiled_kernels_are_kept_and_a_damaged_cache_is_replaced(
    pytester, gate, monkeypatch, tmp_path
):
    machine.require("TensorRT-RTX")
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", str(tmp_path))
    zoo.CONVOLUTION.build(pytester.path / "m.engine")
    gate(*UPDATE)
    (entry,) = tmp_path.glob("kernels/*.bin")
    assert entry.stat().st_size > 1000
    broken = entry.read_bytes()[:-100]
    entry.write_bytes(broken)
    assert gate(*UPDATE).status == 0
    assert entry.read_bytes() != broken


def test_checks_spread_over_xdist_workers(pytester, gate, relu):
    zoo.HEALTHY["types"].build(pytester.path / "types.engine")
    verdict = gate("--trt-engine=.", "--trt-update", "-n", "2", isolated=True)
    assert (verdict.data["verdict"], len(verdict.outcomes)) == ("passed", 12)


def test_the_target_is_established_by_loading(pytester, gate, relu):
    model = gate(*UPDATE).data["models"][0]
    here = model["device"]["compute_capability"], model["file"]["tensorrt"]
    configuration = pytester.path / "pytest-trt.toml"
    configuration.write_text('[models.m.target]\ncompute-capability = "%s"\ntensorrt = "%s"' % here)  # noqa: UP031
    assert gate(*UPDATE).data["verdict"] == "passed"
    configuration.write_text('models.m.target.compute-capability = "7.2"')
    assert gate(*UPDATE).ids("failed") == ["m.engine::target"]


def test_a_build_is_cached_and_the_checked_file_is_saved(pytester, gate):
    spec = zoo.HEALTHY["shared-dimension"]
    spec.save(pytester.path / "m.onnx")
    flags = f"{spec.flags} --memPoolSize=workspace:1G --noTF32 --saveEngine=out/m.engine"
    options = ("--trt-onnx=m.onnx", f"--trt-build=trtexec --onnx=m.onnx {flags}")
    first, second = gate(*options, "--trt-update"), gate(*options)
    assert (first.data["verdict"], second.data["verdict"]) == ("passed", "passed")
    notes = [verdict.data["checks"][1]["note"].partition(";")[0] for verdict in (first, second)]
    assert notes == ["built", "found in the cache"]
    assert first.data["saved"] == second.data["saved"] != []
    assert gate("--trt-engine=out/m.engine").errors == []


def test_a_stand_in_is_never_run(pytester, gate):
    machine.require("strong typing")
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.3"')
    options = ("--trt-onnx=m.onnx", "--trt-build=--fp16", "--trt-update", "-k", "not target")
    verdict = gate(*options)
    assert (verdict.errors, verdict.ids("failed")) == (["build-options-invalid"], ["m.onnx::load"])
    assert gate(*options, "-k", "contract").status == 0


def test_commands_on_an_engine(pytester, command, relu):
    inspected = command("inspect", relu)
    assert (inspected.status, inspected.data["bindings"]["source"]) == (0, "engine")
    assert command("snapshot", relu, "-o", "old.json").status == 0
    narrow = zoo.relu(zoo.shapes("x:1x3", "x:2x3", "x:2x3")).build(pytester.path / "new.engine")
    assert command("diff", "old.json", narrow).errors == ["profile-narrowed"]


def test_doctor_runs_a_model(command):
    verdict = command("doctor", text=True)
    assert verdict.status == 0
    assert "builds, loads, runs" in verdict.output


def test_the_hooks_of_a_subfolder(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    (pytester.path / "pytest-trt.toml").touch()
    (pytester.mkdir("unit") / "conftest.py").write_text(
        "import numpy, pathlib\n"
        "def pytest_trt_prepare_runtime(model): pathlib.Path(f'{model}.prepared').touch()\n"
        "def pytest_trt_inputs(shapes): return {'x': numpy.full(shapes['x'], 5, 'float32')}"
    )
    assert gate(*UPDATE, "--trt-only").status == 0
    assert (pytester.path / "m.prepared").exists()


@pytest.mark.parametrize("batch", [4, 5])
def test_consumers_and_class_names_on_a_loaded_engine(pytester, gate, relu, batch):
    files = {
        "config.pbtxt": f'platform: "tensorrt_plan"\nmax_batch_size: {batch}',
        "pgie.txt": f"[property]\ninput-tensor-from-meta=1\nbatch-size={batch}\n"
        "model-engine-file=m.engine",
        "labels.txt": "cat\ndog\nfox",
        "pytest-trt.toml": '[models.m]\ntriton = "config.pbtxt"\ndeepstream = "pgie.txt"\n'
        'labels = "labels.txt"',
    }
    for name, text in files.items():
        (pytester.path / name).write_text(text)
    refused = {"m.engine::deepstream"} if batch > 4 else set()
    if batch > 4 or machine.installed().rtx:  # Triton cannot load a plan of TensorRT-RTX.
        refused.add("m.engine::triton")
    assert set(gate(*UPDATE).ids("failed")) == refused
    (pytester.path / "labels.txt").write_text("dog\ncat\nfox")
    assert gate("--trt-engine=m.engine", "-k", "contract").errors == ["labels-changed"]
