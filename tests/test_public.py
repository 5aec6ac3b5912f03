"""The names that `pytest_trt` exports."""

import pytest_trt


def test_every_public_name_resolves():
    assert [name for name in pytest_trt.__all__ if not hasattr(pytest_trt, name)] == []
