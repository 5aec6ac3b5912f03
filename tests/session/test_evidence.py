"""The evidence that a wrong answer leaves."""

import numpy as np


def test_artifacts_of_a_batch_and_of_a_folder_that_cannot_be_written(repo):
    repo.engine("empty-at-four")
    repo.configure("batch-consistency = true")
    repo.check("-k", "batch", "--trt-artifacts=out")
    (folder,) = (repo.path / "out/m.engine").iterdir()
    inputs, expected, actual = (
        np.load(folder / f"{n}.npz") for n in ("inputs", "expected", "actual")
    )
    assert (expected["y"] == inputs["x"]).all()
    assert not actual["y"].any()
    verdict = repo.check("-k", "batch", "--trt-artifacts=m.engine")
    assert "cannot be saved in" in verdict.finding("batch-inconsistent")["remedy"]


def test_the_artifacts_of_a_private_engine_are_private(repo, usual_umask):
    repo.engine("empty-at-four").chmod(0o600)
    repo.configure("batch-consistency = true")
    repo.check("-k", "batch", "--trt-artifacts=out")
    assert [path.stat().st_mode & 0o777 for path in repo.path.glob("out/*/*/*")] == [0o600] * 3
