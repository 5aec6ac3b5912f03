"""The sizes that one engine of an ensemble gives another."""

import pytest
from support.contracts import same, saved


def ensemble(folder, a, b, dims="-1", sent="-1", profiles='"0"'):
    """Write a repository in which a feeds b, and return the arguments that check a."""
    io = 'max_batch_size: 4 input {{ name: "x" data_type: TYPE_FP32 dims: {} }}'
    io += ' output {{ name: "y" data_type: TYPE_FP32 dims: {} }}'
    step = '{{ model_name: "{}" model_version: -1 input_map {{ key: "x" value: "{}" }}'
    step += ' output_map {{ key: "y" value: "{}" }} }}'
    steps = f"{step.format('a', 'x', 'between')}, {step.format('b', 'between', 'y')}"
    configs = dict.fromkeys("ab", f'platform: "tensorrt_plan" {io.format(dims, dims)}')
    configs["b"] += f" instance_group {{ profile: [{profiles}] }}"
    configs["e"] = (
        f'platform: "ensemble" {io.format(sent, -1)} ensemble_scheduling {{step [{steps}]}}'
    )
    for name, text in configs.items():
        (folder / "r" / name).mkdir(parents=True)
        (folder / "r" / name / "config.pbtxt").write_text(text)
    for name, sizes in (("a", a), ("b", b)):
        saved(same(sizes), folder / f"trt-snapshots/{name}.json")
    return "triton", "check", "r/a/config.pbtxt", "trt-snapshots/a.json"


@pytest.mark.parametrize(
    ("a", "b", "configs", "errors", "gaps"),
    [
        ("1..4 1..64", "1..4 1..64", {}, [], 0),
        ("1..8 1..64", "1..4 1..64", {}, [], 0),
        ("1..4 1..64", "1..4 1..32", {}, ["link-broken"], 0),
        ("1..4 1..64", "1..4 1..32", {"dims": "16"}, [], 1),
        ("1..4 1..64", "1..4 1..32", {"sent": "16"}, [], 1),
        ("1..4 1..32 | 1..4 33..64", "1..4 1..32", {}, [], 0),
        ("1..4 1..64", "1..4 1..32 | 1 1..64", {"profiles": '"0", "1"'}, ["link-broken"], 0),
    ],
)
def test_an_ensemble_that_triton_loads(pytester, command, a, b, configs, errors, gaps):
    verdict = command(*ensemble(pytester.path, a, b, **configs))
    assert (verdict.errors, len(verdict.data["not_verified"])) == (errors, gaps)
    for finding in (finding for finding in verdict.data["findings"] if finding["level"] == "error"):
        assert (finding["file"], finding["witness"]) == ("r/e/config.pbtxt", {"x": [4, 64]})
