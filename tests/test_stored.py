"""Files that earlier releases wrote still open whole. Each is named by commit or format."""

import json
import shutil

import msgspec
import pytest
from support.plans import ROOT

from pytest_trt import read_tactics
from pytest_trt.files import manifests, snapshots
from pytest_trt.files.records import read_costs, read_report

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("2b04185/snapshot.json", lambda path: snapshots.read(path, "")),
        ("84a14fd/tuned.json", lambda path: snapshots.read(path, "")),
        ("84a14fd/from-the-graph.json", lambda path: snapshots.read(path, "")),
        ("manifest-1/m.manifest.json", lambda path: manifests.read(path, "")),
        ("2b04185/budget.json", lambda path: read_costs(path, "")),
        ("2b04185/tactics.json", read_tactics),
        ("2b04185/report.json", read_report),
    ],
)
def test_nothing_is_lost(file, read):
    path = STORED / file
    assert json.loads(msgspec.json.encode(read(path))) == json.loads(path.read_text())


def test_golden_files_still_judge_an_engine(repo):
    shutil.copytree(STORED / "2b04185/golden", repo.path / "golden")
    repo.configure('reference = "golden"')
    repo.engine("pair")
    assert repo.check().errors == []
    repo.engine("stale")
    assert set(repo.check().errors) == {"reference-mismatch"}


def test_golden_files_of_format_2_still_have_their_envelopes(repo):
    shutil.copytree(STORED / "golden-2", repo.path / "golden")
    repo.configure('reference = "golden"\nprecision = "FP32"')
    repo.engine("chain")
    assert repo.check().errors == []
    repo.engine("chain-off")
    assert " envelopes" in repo.check().finding("reference-mismatch")["message"]
