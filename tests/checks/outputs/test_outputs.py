"""All checks of the outputs together, on one engine."""

import json

import numpy as np
import pytest
from support.verdicts import POSITIVE, gaps, note

EVERYTHING = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 6\n"
EVERY_CHECK = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 3\n"


@pytest.mark.parametrize(
    "model", ["pair", "fp16-small", "two-profiles", "shared", "crossed", "data-dependent"]
)
def test_a_healthy_engine_passes_every_check(repo, model):
    repo.engine(model)
    repo.onnx({"fp16-small": "fp32-small"}.get(model, model))
    mixes_rows = model == "fp16-small"
    repo.configure(f'{POSITIVE * mixes_rows}{EVERYTHING}reference = "ref.onnx"')
    verdict = repo.check("-k", "not batch" if mixes_rows else "")
    assert verdict.rules() == [], verdict.output
    names = {"reference", "batch", "repeat", "guard", "sweep"} - (
        {"batch"} if mixes_rows else set()
    )
    assert {f"m.engine::{name}" for name in names} <= set(verdict.ids("passed"))
    assert gaps(verdict) == (["deselected"] if mixes_rows else [])


@pytest.mark.parametrize("model", ["shape-tensor", "hwc8", "types", "aliased"])
def test_special_tensors_keep_their_guards_and_repeat(repo, model):
    repo.engine(model)
    whole = {"types": "ilm", "aliased": ["at"]}.get(model, ())
    ranges = "".join(f"inputs.{name} = {{ min = 0, max = 1 }}\n" for name in whole)
    repo.configure(
        f'{ranges}repeatability = true\nguard-bytes = true\nsweep = 3\nreference = "golden"'
    )
    assert repo.check("--trt-update").errors == []
    verdict = repo.check()
    assert verdict.rules() == [], verdict.output
    assert {"m.engine::guard", "m.engine::reference"} <= set(verdict.ids("passed"))


def test_one_nan_is_reported_by_one_check(repo):
    repo.engine("nan")
    repo.configure("batch-consistency = true\nrepeatability = true\nguard-bytes = true")
    verdict = repo.check()
    assert verdict.errors == ["output-not-finite"]
    pointer = "output-not-finite, reported by m.engine::run[profile0-min]"
    assert [verdict.gaps[id] for id in verdict.ids("skipped")] == [pointer] * 5


def snapshot(repo):
    return json.loads((repo.path / "trt-snapshots/m.json").read_text())


def test_a_detectors_unused_slots_are_no_alarm(repo):
    repo.engine("detector")
    repo.configure(f'{EVERY_CHECK}reference = "golden"')
    for verdict in (repo.gate("--trt-update"), repo.gate()):
        assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
    counts = np.load(repo.path / "golden/m-profile0-max.npz")["count"]
    assert 0 < counts.max() < 8


def test_nonzero_of_none_some_and_all_elements(repo):
    for name, values in {"0-none": [0] * 6, "1-some": [0, 1, 0, 2, 0, 0], "2-all": [1] * 6}.items():
        np.savez(repo.path / f"{name}.npz", x=np.array(values, np.float32))
    repo.configure(
        'samples = "*.npz"\nreference = "m.onnx"\nguard-bytes = true\nrepeatability = true'
    )
    verdict = repo.build("nonzero", "--trt-update")
    assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
    assert "matched in 4 cases" in note(verdict, "reference")
    assert snapshot(repo)["tensors"][1]["shape"] == [1, -1]
