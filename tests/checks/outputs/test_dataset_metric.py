"""Importing the user's metric, and seeing what it reads."""

import sys

import pytest

from pytest_trt.checks.outputs.dataset_metric import Watched, imported


@pytest.mark.parametrize("package", [False, True])
def test_two_models_may_have_neighbours_of_one_name(tmp_path, package):
    path = list(sys.path)
    for number in (1, 2):
        folder = tmp_path / str(number) / "évaluation"
        folder.mkdir(parents=True)
        if package:
            (folder / "__init__.py").touch()
        (folder / "near.py").write_text(f"VALUE = {number}")
        text = f"from {'.' * package}near import VALUE\r\ndef m(o, l): return VALUE\r\n"
        (folder / "metrics.py").write_text(text, encoding="utf-8-sig")
        with imported(folder.parent, "évaluation/metrics.py:m") as metric:
            assert metric({}, {}) == number
    assert sys.path == path


@pytest.mark.parametrize(
    ("use", "names"),
    [
        (lambda given: given["a"], {"a"}),
        (lambda given: "b" in given, {"b"}),
        (lambda given: next(iter(given.values())), {"a", "b"}),
        (lambda given: {**given}, {"a", "b"}),
        (lambda given: given | {}, {"a", "b"}),
        (list, {"a", "b"}),
    ],
)
def test_what_counts_as_read(use, names):
    read = set()
    use(Watched({"a": 1, "b": 2}, read))
    assert read == names
