"""The `batch` check."""

import numpy as np
import pytest
from support.verdicts import gaps, note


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
