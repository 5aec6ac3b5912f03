"""The `repeat` check."""


def test_state_that_survives_another_shape(repo):
    repo.engine("keeps-state")
    repo.configure("repeatability = true")
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["not-repeatable"], ["m.engine::repeat"])
    assert "differs from its first run, when repeated" in verdict.output
