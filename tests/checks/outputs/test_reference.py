"""References, batches, repeats, the sweep and guard bytes, on faulty and on healthy engines."""

import pickle
import re
import shlex

import numpy as np
import pytest
from support.replay import stand_in

from pytest_trt.checks.outputs import onnx_model
from pytest_trt.files.arrays import Expected, digest
from pytest_trt.worker import client, protocol

EVERYTHING = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 6\n"


def note(verdict, name):
    text = next(c["note"] for c in verdict.data["checks"] if c["id"] == f"m.engine::{name}")
    return text.removesuffix(", on generic and on specialized kernels")


def gaps(verdict):
    found = verdict.data["not_verified"]
    return [gap["reason"] for gap in found if not gap["check"].endswith("::contract")]


@pytest.mark.parametrize(
    "model", ["pair", "fp16-small", "two-profiles", "shared", "crossed", "data-dependent"]
)
def test_a_healthy_engine_passes_every_check(repo, model):
    repo.engine(model)
    repo.onnx({"fp16-small": "fp32-small"}.get(model, model))
    mixes_rows = model == "fp16-small"
    repo.configure(f'{EVERYTHING}reference = "ref.onnx"')
    verdict = repo.check("-k", "not batch" if mixes_rows else "")
    assert verdict.rules() == [], verdict.output
    names = {"reference", "batch", "repeat", "guard", "sweep"} - (
        {"batch"} if mixes_rows else set()
    )
    assert {f"m.engine::{name}" for name in names} <= set(verdict.ids("passed"))
    assert gaps(verdict) == (["deselected"] if mixes_rows else [])


@pytest.mark.parametrize("model", ["shape-tensor", "hwc8", "types", "aliased"])
def test_special_tensors_keep_their_guards_and_repeat(repo, model):
    repo.engine(model)
    repo.configure('repeatability = true\nguard-bytes = true\nsweep = 3\nreference = "golden"')
    assert repo.check("--trt-update").errors == []
    verdict = repo.check()
    assert verdict.rules() == [], verdict.output
    assert {"m.engine::guard", "m.engine::reference"} <= set(verdict.ids("passed"))


class TestOnnxReference:
    @pytest.fixture(autouse=True)
    def _configured(self, repo):
        repo.configure('reference = "ref.onnx"')

    def test_swapped_names(self, repo):
        repo.engine("swapped"), repo.onnx("pair")
        verdict = repo.check()
        assert verdict.errors == ["reference-mismatch"] * 2
        assert verdict.ids("failed") == ["m.engine::reference"]
        (message,) = (f["message"] for f in verdict.data["findings"] if f["tensor"] == "a")
        assert re.match(r"a differs from ref.onnx by 2,\d+ envelopes, where 6 are allowed", message)
        assert "The worst is at [0, " in message
        assert "It matches b instead" in message

    def test_stale_weights_and_the_cache(self, repo):
        repo.engine("pair"), repo.onnx("pair")
        assert repo.check().errors == []
        assert "3 cases (3 from the cache)" in note(repo.check(), "reference")
        repo.onnx("stale")
        verdict = repo.check()
        assert set(verdict.errors) == {"reference-mismatch"}
        assert "No other output would have matched" in verdict.output
        assert "were generated" in verdict.output

    def test_an_overflow_that_stays_finite(self, repo):
        repo.engine("overflows"), repo.onnx("fp32")
        repo.configure('reference = "ref.onnx"\nprecision = "FP16"')
        verdict = repo.check()
        assert (verdict.errors, verdict.ids("failed")) == (
            ["reference-mismatch"],
            ["m.engine::reference"],
        )

    def test_the_envelope_follows_the_precision(self, repo):
        repo.onnx("exact"), repo.engine("rounds-detailed")
        assert "envelopes away, in FP16, from the engine's layers" in note(
            repo.check(), "reference"
        )
        repo.engine("rounds")
        verdict = repo.check()
        assert (verdict.errors, len(gaps(verdict))) == ([], 1)
        assert "within FP16's, and the engine does not tell" in gaps(verdict)[0]
        for settings, errors in [
            ('precision = "FP16"', []),
            ('precision = "FP32"', ["reference-mismatch"]),
            ("outputs.y.absolute = 0.02", []),
            ("outputs.y.absolute = 0.002", ["reference-mismatch"]),
        ]:
            repo.configure(f'reference = "ref.onnx"\n{settings}')
            assert repo.check().errors == errors, settings

    def test_with_no_model_to_measure_the_precision_is_never_guessed(self, repo):
        repo.engine("exact", "old.plan"), repo.engine("rounds")
        repo.configure('reference = "old.plan"')
        assert repo.check().errors == ["precision-unknown"]
        repo.configure('reference = "old.plan"\nprecision = "FP16"')
        assert repo.check().errors == []

    def test_a_small_fault_that_a_fixed_tolerance_passes(self, repo):
        repo.engine("chain"), repo.onnx("chain")
        verdict = repo.check()
        assert (verdict.errors, gaps(verdict)) == ([], [])
        repo.engine("chain-off")
        repo.configure('reference = "ref.onnx"\nprecision = "FP32"')
        assert repo.check().errors == ["reference-mismatch"]
        repo.engine("chain", "old.plan")
        repo.configure('reference = "old.plan"\nprecision = "FP16"')
        assert repo.check().errors == []

    def test_a_model_that_runs_and_cannot_be_measured(self, repo, monkeypatch):
        def envelopes(model, inputs, precision):
            raise onnx_model.unusable(model.label, "It ran out of memory")

        monkeypatch.setattr(onnx_model.OnnxModel, "envelopes", envelopes)
        repo.engine("chain"), repo.onnx("chain")
        reason = "small faults, since no envelope was measured. It ran out of memory"
        assert gaps(repo.check()) == [reason]
        repo.engine("stale"), repo.onnx("pair")
        assert set(repo.check().errors) == {"reference-mismatch"}

    def test_a_new_onnx_runtime_does_not_use_the_old_ones_results(self, repo, monkeypatch):
        repo.engine("pair"), repo.onnx("pair")
        repo.check()
        monkeypatch.setattr(onnx_model, "runtime_version", lambda: "onnxruntime 99")
        assert "from the cache" not in note(repo.check(), "reference")

    def test_a_reference_that_cannot_be_used_never_passes(self, repo):
        repo.engine("pair")
        assert "There is no such file" in repo.check().finding("reference-unusable")["message"]
        repo.onnx("embedding")
        assert "needs ids" in repo.check().finding("reference-unusable")["message"]
        whole = repo.onnx("pair").read_bytes()
        (repo.path / "ref.onnx").write_bytes(whole[:-90])
        assert repo.check().errors == ["reference-unusable"]
        for name in ("ref.onx", "m.engine"):
            repo.configure(f'reference = "{name}"')
            assert repo.check().errors == ["reference-unusable"]


def test_generated_integers_are_a_weak_test_and_say_so(repo):
    repo.engine("embedding"), repo.onnx("embedding")
    repo.configure('reference = "ref.onnx"')
    assert gaps(repo.check()) == ["other values of ids than 1; set `inputs` or `samples` for those"]


def test_a_previous_engine(repo):
    repo.engine("pair-narrow", "old.plan"), repo.engine("pair")
    repo.configure('reference = "old.plan"')
    verdict = repo.check()
    assert verdict.errors == []
    assert gaps(verdict) == ["profile 0, with x [4, 8], which the reference does not take"]
    repo.engine("stale")
    assert set(repo.check().errors) == {"reference-mismatch"}


class TestGoldenFiles:
    @pytest.fixture
    def golden(self, repo):
        repo.engine("pair")
        repo.configure('reference = "golden/*.npz"')
        return repo.path / "golden/m-profile0-min.npz"

    def test_they_are_recorded_compared_and_moved_only_by_a_change(self, repo, golden):
        assert repo.check().errors == ["baseline-missing"]
        assert len(repo.check("--trt-update").data["updates"]) == 3
        assert np.load(golden)["a"].shape == (1, 8)
        assert repo.check().errors == []
        assert repo.check("--trt-update").data["updates"] == []
        repo.engine("stale")
        assert set(repo.check().errors) == {"reference-mismatch"}
        assert "reference-mismatch: b differs" in repo.check("--trt-update").output
        assert repo.check().errors == []

    def test_they_keep_their_envelopes_for_an_engine_with_no_model(self, repo):
        repo.configure('reference = "golden"')
        assert repo.build("chain", "--trt-update").errors == []
        (repo.path / "m.onnx").unlink()
        repo.configure('reference = "golden"\nprecision = "FP32"')
        repo.engine("chain")
        assert repo.check().errors == []
        repo.engine("chain-off")
        assert " envelopes" in repo.check().finding("reference-mismatch")["message"]

    def test_an_update_adds_envelopes_and_keeps_the_outputs(self, repo, golden):
        repo.check("--trt-update")
        before = Expected.read(golden)
        assert repo.build("pair", "--trt-update").errors == []
        after = Expected.read(golden)
        assert (before.envelopes, after.envelopes.widths.keys()) == (None, {"a", "b"})
        assert digest(after.outputs) == digest(before.outputs)
        assert repo.build("pair", "--trt-update").data["updates"] == []

    def test_other_inputs_outdate_them(self, repo, golden):
        repo.check("--trt-update")
        repo.configure('reference = "golden"\ninputs.x = { min = 2, max = 3 }')
        assert repo.check().errors == ["baseline-outdated"]

    def test_a_file_of_the_users_own_for_a_sample(self, repo, golden):
        np.savez(repo.path / "zeros.npz", x=np.zeros((3, 8), np.float32))
        repo.configure('samples = "zeros.npz"\nreference = { path = "out.npz", points = [] }')
        for a, errors in [(0.5, []), (0.6, ["reference-mismatch"])]:
            np.savez(repo.path / "out-sample-zeros.npz", a=np.full((3, 8), a), b=np.zeros((3, 8)))
            assert repo.check("--trt-update").errors == errors

    @pytest.mark.parametrize(("place", "file"), [("out.npz",) * 2, ("golden", "golden/zeros.npz")])
    def test_a_misnamed_file_is_not_passed_over(self, repo, golden, place, file):
        golden.parent.mkdir()
        np.savez(repo.path / "zeros.npz", x=np.zeros((3, 8), np.float32))
        np.savez(repo.path / file, a=np.zeros((3, 8)))
        repo.configure(f'samples = "zeros.npz"\nreference = "{place}"')
        verdict = repo.check("--trt-update")
        assert "-sample-zeros.npz. Rename it" in verdict.finding("reference-unusable")["message"]
        assert verdict.data["updates"] == []

    def test_nothing_is_unpickled_or_overwritten(self, repo, golden):
        class Trap:
            def __reduce__(self):
                return open, (str(repo.path / "sprung"), "w")

        golden.parent.mkdir()
        for write in (
            lambda: np.savez(golden, a=np.array([Trap()], object)),
            lambda: golden.write_bytes(pickle.dumps(Trap())),
        ):
            write()
            before = golden.read_bytes()
            assert repo.check("--trt-update").errors == ["reference-unusable"]
            assert (golden.read_bytes(), (repo.path / "sprung").exists()) == (before, False)


class TestBatches:
    @pytest.fixture(autouse=True)
    def _configured(self, repo):
        repo.configure("batch-consistency = true")

    @pytest.mark.parametrize(
        ("model", "words"),
        [
            ("empty-at-four", "Row 0 of y differs from that sample alone in 3 of 3 elements"),
            ("mixes-rows", "2 of 2 rows differ: 0, 1"),
            ("no-rows-at-four", "y is empty in a batch of 4"),
        ],
    )
    def test_a_fault(self, repo, model, words):
        repo.engine(model)
        verdict = repo.check()
        assert (verdict.errors, verdict.ids("failed")) == (
            ["batch-inconsistent"],
            ["m.engine::batch"],
        )
        assert words in verdict.output

    def test_a_fixed_batch(self, repo):
        repo.engine("static")
        assert note(repo.check(), "batch") == "batches of 2 equal their rows alone"

    def test_rows_that_are_all_alike_prove_nothing(self, repo):
        repo.engine("embedding")
        assert repo.check().errors == []
        repo.configure("batch-consistency = true\ninputs.ids = { min = 1, max = 1 }")
        assert "Every row of ids is the same" in repo.check().finding("inputs-invalid")["message"]
        integer = np.int64 if repo.has("TensorRT 10") else np.int32
        for index in (0, 1):
            np.savez(repo.path / f"{index}.npz", ids=np.array([index], integer))
        repo.configure('batch-consistency = true\nsamples = "*.npz"')
        verdict = repo.check()
        assert (verdict.errors, gaps(verdict)) == ([], [])


class TestKernels:
    @pytest.fixture(autouse=True)
    def _faulty(self, repo):
        repo.require("TensorRT-RTX")
        repo.engine("wrong-when-specialized"), repo.onnx("relu")

    def test_a_fault_of_the_specialized_ones_is_found_and_named(self, repo):
        repo.configure('reference = "ref.onnx"\nbatch-consistency = true')
        verdict = repo.check()
        assert verdict.errors == ["reference-mismatch", "batch-inconsistent"]
        assert note(verdict, "batch") == ""
        for finding in verdict.data["findings"]:
            assert "passed on TensorRT-RTX's generic kernels" in finding["message"]
            assert 'kernels = "generic"' in finding["remedy"]

    def test_an_application_can_keep_to_one_kind(self, repo):
        repo.configure('reference = "ref.onnx"\nkernels = "generic"')
        assert repo.check().errors == []
        repo.configure('reference = "ref.onnx"\nkernels = "specialized"')
        assert "generic" not in repo.check().finding("reference-mismatch")["message"]

    def test_an_update_does_not_accept_it(self, repo):
        repo.configure('reference = "golden"')
        verdict = repo.check("--trt-update")
        assert "Either may be wrong" in verdict.finding("reference-mismatch")["remedy"]
        assert [path.name for path in (repo.path / "golden").iterdir()] == ["m-profile0-min.npz"]

    def test_an_update_keeps_good_files_from_it(self, repo):
        repo.configure('reference = "golden"\nkernels = "generic"')
        assert repo.check("--trt-update").errors == []
        repo.configure('reference = "golden"')
        verdict = repo.check("--trt-update")
        assert (verdict.errors, verdict.data["updates"]) == (["reference-mismatch"], [])

    def test_a_previous_engine_runs_on_the_same_kind(self, repo):
        repo.engine("wrong-when-specialized", "old.plan")
        repo.configure('reference = "old.plan"')
        assert repo.check().errors == []

    def test_the_sweep_can_replay_it(self, repo):
        repo.configure('sweep = true\nreference = { path = "ref.onnx", points = ["min"] }')
        finding = repo.check().finding("reference-mismatch")
        assert (finding["witness"], "Replay it" in finding["remedy"]) == ({"x": [2, 3]}, True)
        assert repo.check("--trt-shapes=x:2x3").errors == ["reference-mismatch"]


def test_state_that_survives_another_shape(repo):
    repo.engine("keeps-state")
    repo.configure("repeatability = true")
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["not-repeatable"], ["m.engine::repeat"])
    assert "differs from its first run, when repeated" in verdict.output


def test_a_write_past_the_end(repo):
    repo.engine("overruns")
    repo.configure("guard-bytes = true")
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["buffer-overrun"], ["m.engine::guard"])
    assert "4 bytes past the end of y, which has 8 bytes" in verdict.output


class TestSweep:
    def test_a_failure_is_shrunk_and_can_be_replayed(self, repo, gate):
        repo.engine("fails-at-three")
        repo.configure("sweep = { shapes = 12, seed = 1 }")
        verdict = repo.check()
        assert verdict.ids("failed") == ["m.engine::sweep"]
        finding = verdict.finding("output-not-finite")
        assert finding["witness"] == {"x": [3, 3]}
        assert "and shrank that" in finding["message"]
        replay = shlex.split(finding["remedy"].partition("Replay it with: pytest ")[2])
        assert gate(*replay).finding("output-not-finite")["witness"] == {"x": [3, 3]}
        repo.engine("many")
        assert gate(*replay).data["verdict"] == "incomplete"
        assert note(repo.check(), "sweep") == "12 shapes, seed 1"

    def test_sizes_that_the_graph_refuses(self, repo):
        repo.engine("needs-even")
        repo.configure("sweep = true")
        finding = repo.check().finding("not-ready")
        assert (finding["witness"], "multiple-of" in finding["remedy"]) == ({"x": [3]}, True)
        repo.configure("sweep.multiple-of.x = [2]")
        assert note(repo.check(), "sweep") == "8 shapes, seed 0"

    def test_it_holds_the_values_against_the_reference(self, repo):
        repo.engine("wrong-at-three"), repo.onnx("relu")
        repo.configure('sweep = true\nreference = "ref.onnx"')
        verdict = repo.check()
        assert verdict.ids("failed") == ["m.engine::sweep"]
        assert verdict.finding("reference-mismatch")["witness"] == {"x": [3, 3]}

    def test_a_decoder_whose_mask_spans_new_and_past(self, repo):
        repo.engine("decoder")
        repo.configure("sweep = 5\nbatch-consistency = true")
        verdict = repo.check()
        assert (verdict.errors, gaps(verdict), note(verdict, "sweep")) == (
            [],
            [],
            "5 shapes, seed 0",
        )

    def test_a_crash_names_its_shape(self, repo):
        repo.engine("crashes-at-three")
        repo.configure("sweep = true")
        assert "--trt-shapes=x:3x3" in repo.check().finding("worker-crashed")["remedy"]

    def test_a_fixed_engine_has_nothing_to_sweep(self, repo):
        repo.engine("static")
        repo.configure("sweep = true")
        verdict = repo.check()
        assert (verdict.outcomes["m.engine::sweep"], gaps(verdict)) == ("skipped", [])
        assert repo.check("--trt-shapes=x:9x3").errors == ["inputs-invalid"]

    def test_it_points_to_a_reference_that_cannot_be_used(self, repo):
        repo.engine("wrong-at-three"), repo.onnx("embedding")
        repo.configure('sweep = true\nreference = "ref.onnx"')
        verdict = repo.check()
        assert verdict.errors == ["reference-unusable"]
        assert "reference-unusable, reported by m.engine::reference" in gaps(verdict)


def test_with_no_gpu_the_sweep_does_not_blame_the_reference(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text('models.m = { sweep = true, reference = "g" }')
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional")
    assert "m.engine::sweep" in verdict.gaps
    assert "reference" not in verdict.gaps["m.engine::sweep"]


def test_a_sweep_goes_on_without_its_reference(repo):
    repo.engine("fails-at-three"), repo.onnx("embedding")
    repo.configure('sweep = true\nreference = "ref.onnx"\n[rules]\nreference-unusable = "warning"')
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["output-not-finite"], ["m.engine::sweep"])
    assert verdict.gaps["m.engine::sweep"] == "the values, for lack of a reference"


def test_the_settings_may_name_an_output_that_the_reference_engine_lacks(repo):
    repo.engine("probabilities"), repo.engine("relu", "ref.engine")
    repo.configure('reference = "ref.engine"\noutputs.scores.compare = false')
    assert repo.check().errors == []


def test_one_nan_is_reported_by_one_check(repo):
    repo.engine("nan")
    repo.configure("batch-consistency = true\nrepeatability = true\nguard-bytes = true")
    verdict = repo.check()
    assert verdict.errors == ["output-not-finite"]
    pointer = "output-not-finite, reported by m.engine::run[profile0-min]"
    assert [verdict.gaps[id] for id in verdict.ids("skipped")] == [pointer] * 5


def test_a_reference_engine_gets_the_hooks_and_the_time_limit(repo, monkeypatch):
    repo.engine("pair"), repo.engine("pair", "ref.engine")
    repo.configure('reference = "ref.engine"')
    (repo.path / "conftest.py").write_text("def pytest_trt_prepare_runtime(): pass")
    asked, ask = [], client.Worker.ask

    def noting(self, request, timeout, *rest):
        asked.append((request, timeout))
        return ask(self, request, timeout, *rest)

    monkeypatch.setattr(client.Worker, "ask", noting)
    assert repo.check("--trt-timeout=77").status == 0
    starts = [request for request, _ in asked if isinstance(request, protocol.Start)]
    assert len(starts) > 1
    assert all(start.setup.preparers for start in starts)
    assert {timeout for _, timeout in asked} == {77}
