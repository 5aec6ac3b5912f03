"""Comparisons on TensorRT-RTX's generic and specialized kernels."""

import pytest
from support.verdicts import note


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
