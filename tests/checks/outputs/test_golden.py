"""The `reference` check against golden files."""

import pickle

import numpy as np
import pytest

from pytest_trt.files.arrays import Expected, digest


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


def test_the_golden_files_of_a_private_engine_are_private(repo, usual_umask):
    repo.engine("pair").chmod(0o600)
    repo.configure('reference = "golden"')
    repo.check("--trt-update")
    assert {path.stat().st_mode & 0o777 for path in repo.path.glob("golden/**/*.npz")} == {0o600}
