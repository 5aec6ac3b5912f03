import pytest

from pytest_trt import catalog


@pytest.mark.parametrize(
    ("target", "asked", "listed"),
    [
        ("8.5.3.1", (8, 5), (8, 5)),
        ("10.3", (10, 3), (10, 3)),
        ("10.10.x", (10, 10), (10, 10)),
        ("10", (10, 16), (10, 16)),
        ("8.x", (8, 6), (8, 6)),
        ("11.4", (11, 4), (11, 1)),
        ("12", (12, 0), (11, 1)),
    ],
)
def test_a_target_names_a_release(target, asked, listed):
    assert catalog.asked_for(target) == asked
    assert catalog.listed(asked) == listed
