"""Findings about a project's new waivers."""

from support.branch import AGAINST, ENGINE, waiver


def test_a_new_waiver_applies_and_is_called_out(replayed, configure_branch, git):
    configure_branch("\n" + waiver(tensor="x"))
    verdict = replayed(*AGAINST, "--trt-update")
    assert (verdict.status, verdict.rules("warning")) == (0, ["waiver-added"])
    assert verdict.finding("dimension-frozen")["waived"] == "agreed (until 2999-01-01)"
    assert verdict.finding("waiver-added")["line"] == 6

    git.commit()
    assert replayed(ENGINE, "--trt-against=HEAD").rules() == ["waiver-unused"]
    configure_branch(waiver(tensor="x", expires="3000-01-01"))
    assert "waiver-added" in replayed(ENGINE, "--trt-against=HEAD").rules()


def test_a_waivers_annotation_has_its_own_line(branch, replayed):
    (branch / "pytest-trt.toml").unlink()
    lines = [
        "[tool.other]",
        'reason = "not a waiver"',
        "[tool.pytest-trt]",
        "# profile-added = 'error'",
        'rules = { "profile-added" = "warning" }',
        "waivers = [",
        '  { model = "m#", rule = "input-added", reason = "reason = x", expires = 2999-01-01 },',
        '  { model = "m", rule = "dimension-frozen", "reason" = "agreed", expires = 2999-01-01 },',
        "]",
    ]
    (branch / "pyproject.toml").write_bytes("\r\n".join(lines).encode())
    findings = replayed(*AGAINST).data["findings"]
    assert [(f["rule"], f["line"]) for f in findings if f.get("file") == "pyproject.toml"] == [
        ("rule-level-ignored", 5),
        ("waiver-added", 7),
        ("waiver-unused", 7),
        ("waiver-added", 8),
    ]
