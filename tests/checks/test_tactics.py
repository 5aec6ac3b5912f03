"""The `tactics` check."""

import json
import re

import pytest


def test_tactics_are_recorded_compared_and_replayed(repo):
    def check(mode, *arguments):
        repo.configure(f'tactics = "{mode}"')
        return repo.build("filter-tuned", "-k", "tactics", *arguments)

    assert check("compare").errors == ["baseline-missing"]
    (update,) = check("compare", "--trt-update").data["updates"]
    assert check("compare").rules() == check("replay").rules() == []

    path = repo.path / update["file"]
    record = json.loads(path.read_text())
    for tactic in record["layers"].values():
        tactic["id"] = "0xbad"  # Which the builder cannot choose.
    path.write_text(json.dumps(record))
    verdict = check("compare")
    assert (verdict.status, verdict.rules()) == (0, ["tactic-changed"])
    assert check("replay").errors == ["tactic-changed"]


@pytest.fixture
def check(repo):
    def run(model, mode, *arguments):
        repo.engine(model)
        repo.configure(f'tactics = "{mode}"')
        return repo.gate("-k", "tactics", *arguments)

    return run


def test_an_engine_built_elsewhere(repo, check):
    assert check("detailed", "compare").errors == ["baseline-missing"]
    (update,) = check("detailed", "compare", "--trt-update").data["updates"]
    machine = f"NVIDIA-.+-{repo.library.module}-{repo.library.version}"
    assert re.fullmatch(f"trt-snapshots/baselines/m/{machine}/tactics.json", update["file"])
    verdict = check("detailed", "compare")
    assert verdict.rules() == []
    assert not repo.library.rtx or "does not name" in verdict.gaps["m.engine::tactics"]

    path = repo.path / update["file"]
    path.write_text(path.read_text().replace('"kernel": "', '"kernel": "other'))
    assert check("detailed", "compare").rules() == ["tactic-changed"]
    path.write_text("<<<<<<< HEAD")
    assert check("detailed", "compare", "--trt-update").errors == ["snapshot-invalid"]


@pytest.mark.parametrize(
    ("model", "mode", "words"),
    [("relu", "compare", "--profilingVerbosity=detailed"), ("detailed", "replay", "cannot replay")],
)
def test_what_cannot_be_done_is_said(check, model, mode, words):
    verdict = check(model, mode, "--trt-update")
    assert verdict.errors == ["unsupported"]
    assert words in verdict.output
