"""The `accepts` check."""


def test_accepts(check_engine):
    fits = "models.m.accepts = [{ x = [1, 3] }, { x = [16, 3] }]"
    assert check_engine("two-profiles", "--trt-update", settings=fits).status == 0
    verdict = check_engine(
        "two-profiles", settings="models.m.accepts = [{ x = [17, 3] }, { X = [1] }]"
    )
    assert verdict.errors == ["shape-not-accepted"] * 2
    assert "profile 1 takes [5, 3]..[16, 3]" in verdict.output
    assert "X is not an input" in verdict.output
