"""Waivers, levels and --trt-against."""

import datetime
import shlex
import shutil
import subprocess

import pytest
from support.replay import stand_in

from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Waiver

ENGINE = "--trt-engine=m.engine"
AGAINST = (ENGINE, "--trt-against=main")


def waiver(rule="dimension-frozen", expires="2999-01-01", model="m", tensor=""):
    tensor = tensor and f'tensor = "{tensor}"\n'
    head = f'[[waivers]]\nmodel = "{model}"\nrule = "{rule}"\n'
    return f'{head}{tensor}reason = "agreed"\nexpires = {expires}\n'


@pytest.fixture
def check(gate):
    return lambda *arguments: gate(*arguments, replay=True)


@pytest.fixture
def repo(pytester, check, git):
    """A repository whose main has a dynamic model, on a branch where its batch is frozen."""
    git("init", "-b", "main")
    (pytester.path / "pytest-trt.toml").write_text("")
    stand_in(pytester.path / "m.engine", "relu")
    check(ENGINE, "--trt-update")
    git.commit()
    git("switch", "-c", "change")
    stand_in(pytester.path / "m.engine", "static")
    return pytester.path


@pytest.fixture
def configure(repo):
    return (repo / "pytest-trt.toml").write_text


def test_an_update_does_not_approve_itself(repo, check):
    assert check(*AGAINST).errors == ["dimension-frozen"]
    verdict = check(*AGAINST, "--trt-update")
    assert verdict.errors == ["dimension-frozen"]
    assert 'change = "axis 0: -1 -> 2, with y"' in verdict.output
    assert check(ENGINE).status == 0
    assert check(*AGAINST).errors == ["dimension-frozen"]


def test_a_new_waiver_applies_and_is_called_out(check, configure, git):
    configure("\n" + waiver(tensor="x"))
    verdict = check(*AGAINST, "--trt-update")
    assert (verdict.status, verdict.rules("warning")) == (0, ["waiver-added"])
    assert verdict.finding("dimension-frozen")["waived"] == "agreed (until 2999-01-01)"
    assert verdict.finding("waiver-added")["line"] == 6

    git.commit()
    assert check(ENGINE, "--trt-against=HEAD").rules() == ["waiver-unused"]
    configure(waiver(tensor="x", expires="3000-01-01"))
    assert "waiver-added" in check(ENGINE, "--trt-against=HEAD").rules()


@pytest.mark.parametrize("other", [waiver(tensor="y"), waiver(model="n"), waiver("rank-changed")])
def test_a_waiver_covers_only_what_it_names(check, configure, other):
    configure(other)
    verdict = check(ENGINE)
    assert (verdict.errors, verdict.rules("warning")) == (["dimension-frozen"], ["waiver-unused"])


def test_a_waivers_annotation_has_its_own_line(repo, check):
    (repo / "pytest-trt.toml").unlink()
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
    (repo / "pyproject.toml").write_bytes("\r\n".join(lines).encode())
    findings = check(*AGAINST).data["findings"]
    assert [(f["rule"], f["line"]) for f in findings if f.get("file") == "pyproject.toml"] == [
        ("rule-level-ignored", 5),
        ("waiver-added", 7),
        ("waiver-unused", 7),
        ("waiver-added", 8),
    ]


def test_an_expired_waiver_says_so_and_an_unused_one_only_warns(check, configure):
    configure(waiver(expires="2020-02-03"))
    verdict = check(ENGINE)
    assert verdict.rules() == ["dimension-frozen"]
    assert "Its waiver expired on 2020-02-03" in verdict.output
    verdict = check(ENGINE, "--trt-update")
    assert (verdict.status, verdict.rules()) == (0, ["waiver-unused"])


def test_a_waiver_holds_through_its_last_day():
    day = datetime.date(2030, 1, 1)
    waivers, finding = (
        [Waiver(model="m", rule="input-added", reason="r", expires=day)],
        RULES["input-added"].finding("x"),
    )
    levels = [
        Policy({}, waivers, day + datetime.timedelta(n)).apply("m", [finding])[0].level
        for n in (0, 1)
    ]
    assert levels == ["info", "error"]


def test_a_waiver_is_not_unused_while_its_check_is_deselected(check, configure):
    configure(waiver())
    assert check(ENGINE, "-k", "load").rules() == []


def test_levels_come_from_the_ref(check, configure, git):
    configure('rules.dimension-frozen = "info"')
    assert check(ENGINE).rules("warning") == ["snapshot-outdated"]
    verdict = check(*AGAINST)
    assert (verdict.errors, verdict.rules("warning")) == (
        ["dimension-frozen", "gate-weakened"],
        ["rule-level-ignored"],
    )
    git.commit()
    configure("")
    assert check(ENGINE, "--trt-against=HEAD").status == 0


def test_a_level_can_be_raised(repo, check, configure):
    configure('rules.snapshot-outdated = "error"')
    stand_in(repo / "m.engine", "two-profiles")
    assert check(ENGINE).errors == ["snapshot-outdated"]


def test_a_new_model(repo, check):
    stand_in(repo / "n.engine", "static")
    verdict = check("--trt-engine=n.engine", "--trt-against=main", "--trt-update")
    assert (verdict.status, verdict.rules()) == (0, ["model-added", "snapshot-obsolete"])


def test_a_deleted_or_renamed_model(repo, check, configure):
    (repo / "trt-snapshots/m.json").unlink()
    options = ("--trt-engine=renamed=m.engine", "--trt-against=main", "--trt-update")
    verdict = check(*options)
    assert (verdict.errors, verdict.ids("failed")) == (
        ["model-removed"],
        ["trt-snapshots::removed-models"],
    )
    configure(waiver("model-removed"))
    assert check(*options).status == 0


def test_a_model_that_leaves_a_folder(repo, check, git):
    stand_in(repo / "m.engine", "relu")
    stand_in(repo / "n.engine", "relu")
    options = ("--trt-engine=.", "--trt-against=HEAD", "--trt-update")
    check(*options)
    git.commit()
    (repo / "n.engine").unlink()
    assert check(*options).errors == ["model-removed"]

    git.commit()  # Now git has no such file, as when engines are built in CI.
    assert "n, for which no file" in check(*options).gaps["trt-snapshots::removed-models"]
    stand_in(repo / "renamed.engine", "static")
    assert check(*options).errors == ["model-removed"]


def test_a_waived_broken_snapshot_hides_no_break(repo, check, configure):
    (repo / "trt-snapshots/m.json").write_text("{")
    configure(waiver("snapshot-invalid"))
    assert check(*AGAINST).errors == ["dimension-frozen"]


def test_a_model_dropped_from_the_configuration(repo, check, configure, git):
    configure('models.m.engine = "m.engine"')
    git.commit()
    configure('models.n.engine = "m.engine"')
    assert check("--trt", "--trt-against=HEAD", "--trt-update").errors == ["model-removed"]


def test_deleting_the_snapshot_does_not_help(repo, check):
    shutil.rmtree(repo / "trt-snapshots")
    assert check(*AGAINST).errors == ["dimension-frozen", "snapshot-missing"]


@pytest.mark.parametrize("move", [shutil.move, shutil.copy], ids=["moved", "copied"])
def test_a_project_that_moves_to_a_subfolder_stays_bound(repo, check, git, monkeypatch, move):
    (repo / "sub").mkdir()
    for name in ("m.engine", "pytest-trt.toml"):
        move(name, "sub")
    if move is shutil.move:
        move("trt-snapshots", "sub")
    monkeypatch.chdir("sub")
    assert check(*AGAINST, "--trt-update").errors == ["dimension-frozen"]

    git.commit()
    stand_in(repo / "sub/m.engine", "relu")
    assert check(ENGINE, "--trt-against=HEAD", "--trt-update").errors == ["dimension-made-dynamic"]


def test_a_project_that_moves_between_subfolders_stays_bound(repo, check, git, monkeypatch):
    (repo / "a").mkdir()
    git("mv", "m.engine", "pytest-trt.toml", "trt-snapshots", "a")
    git.commit()
    git("mv", "a", "b")
    monkeypatch.chdir("b")
    assert check(ENGINE, "--trt-against=HEAD", "--trt-update").errors == ["dimension-frozen"]


def test_a_new_snapshot_folder_does_not_make_the_model_new(repo, check):
    assert check(*AGAINST, "--trt-snapshot-dir=fresh", "--trt-update").errors == [
        "dimension-frozen"
    ]


def test_a_new_project_within_another_removes_nothing(repo, check, configure, git, monkeypatch):
    configure('models.m.engine = "m.engine"')
    git.commit()
    monkeypatch.chdir(stand_in(repo / "sub/n.engine", "relu").parent)
    (repo / "sub/pytest-trt.toml").write_text('models.n.engine = "n.engine"')
    assert check("--trt", "--trt-against=HEAD", "--trt-update").rules() == ["model-added"]


def test_with_no_gpu_the_committed_snapshot_is_judged(repo, check, gate):
    check(ENGINE, "--trt-update")
    assert gate(*AGAINST, "--trt-gpu=optional").errors == ["dimension-frozen"]


def test_a_broken_snapshot_at_the_ref(repo, check, git):
    (repo / "trt-snapshots/m.json").write_text("{")
    git.commit()
    (repo / "trt-snapshots/m.json").unlink()
    verdict = check(ENGINE, "--trt-against=HEAD")
    assert "HEAD:trt-snapshots/m.json, line 1" in verdict.finding("snapshot-invalid")["message"]


def test_snapshots_behind_a_link_are_not_taken_for_absent(repo, check, git):
    git("mv", "trt-snapshots", "real")
    (repo / "trt-snapshots").symlink_to("real")
    git.commit()
    assert "symbolic link" in check(ENGINE, "--trt-against=HEAD").output


@pytest.mark.parametrize("ref", ["origin/main", "main", "v1", "HEAD~1"])
def test_a_shallow_clone_is_told_what_to_fetch(repo, check, git, tmp_path, monkeypatch, ref):
    git("tag", "v1")
    check(ENGINE, "--trt-update")
    git.commit()
    git("clone", "--depth=1", "--no-tags", repo.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    verdict = check(ENGINE, f"--trt-against={ref}")
    assert verdict.status == 4
    fetch = next(line for line in verdict.output.splitlines() if "git fetch" in line)
    subprocess.run(shlex.split(fetch), check=True)
    assert check(ENGINE, f"--trt-against={ref}").errors == ["dimension-frozen"]
