"""Sets of shapes as boxes."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_trt.rules.contract.boxes import holds, uncovered

_RANGES = st.builds(lambda low, n: range(low, low + n), st.integers(0, 4), st.integers(1, 4))
_BOXES = st.tuples(_RANGES, _RANGES, _RANGES)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(_BOXES, st.lists(_BOXES, max_size=6))
def test_the_search_for_a_gap_agrees_with_trying_every_shape(space, boxes):
    gaps = [p for p in itertools.product(*space) if not any(holds(box, p) for box in boxes)]
    found = uncovered(space, boxes)
    assert found in gaps if gaps else found is None
