"""Which snapshot a target has, and whose place it takes."""

import pytest

from pytest_trt.settings.targets import Target, predecessors, snapshot_name

EIGHT, TEN, ORIN = Target("8.5"), Target("10.3"), Target("10.3", "8.7")


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ([Target()], [EIGHT, ORIN], {ORIN: Target()}),
        ([EIGHT], [EIGHT, TEN], {EIGHT: EIGHT}),
        ([EIGHT, TEN], [TEN, Target("11.0")], {TEN: TEN, Target("11.0"): EIGHT}),
        ([TEN, ORIN], [ORIN], {ORIN: ORIN}),
    ],
)
def test_predecessors(old, new, pairs):
    assert predecessors(old, new) == pairs


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ([], ["m", "m"]),
        (["m@trt8.5"], ["m@trt8.5", "m"]),
        (["m@trt10.3"], ["m", "m@trt10.3"]),
        (["m@trt8.5", "m@trt10.3"], ["m@trt8.5", "m"]),
    ],
)
def test_some_target_always_has_the_models_snapshot(files, names):
    fleet = (EIGHT, ORIN)
    assert [snapshot_name("m", each, fleet, files.__contains__) for each in fleet] == names
