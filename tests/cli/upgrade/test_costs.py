import pytest

from pytest_trt.cli.upgrade.costs import judge_growth
from pytest_trt.facts.costs import Measurement


@pytest.mark.parametrize(
    ("was", "now", "more", "warns"),
    [
        (2.28, 7.42, {}, True),
        (2.28, 2.6, {}, False),
        (0.01, 0.03, {}, False),
        (2.0, 3.0, {"noise": 0.8}, False),
        (2.28, 7.42, {"limit": 10}, False),
    ],
)
def test_much_growth_is_a_warning_where_no_budget_decides(was, now, more, warns):
    figure = Measurement("m", "latency-p50", now, "ms", baseline=was, **more)
    assert (judge_growth(figure) is not None) == warns
