"""The `guard` check."""


def test_a_write_past_the_end(repo):
    repo.engine("overruns")
    repo.configure("guard-bytes = true")
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["buffer-overrun"], ["m.engine::guard"])
    assert "4 bytes past the end of y, which has 8 bytes" in verdict.output
