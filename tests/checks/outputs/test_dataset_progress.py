"""The progress bar, on a clock of the test's own."""

import itertools

from pytest_trt.checks.outputs import dataset_progress


def lines(monkeypatch, files, seconds_a_file):
    monkeypatch.setattr(dataset_progress, "monotonic", itertools.count(0, seconds_a_file).__next__)
    shown = []
    assert list(dataset_progress.with_bar(range(files), "m", shown.append)) == list(range(files))
    return shown


def test_a_long_run_takes_a_line_for_each_cell(monkeypatch):
    shown = lines(monkeypatch, 50_000, 0.004)
    assert len(shown) == 20
    assert shown[4] == "[#####---------------] 12,500 of 50,000 files, m, 150 s left"
    assert shown[-1].startswith("[####################] 50,000 of 50,000 files")


def test_a_short_run_shows_nothing(monkeypatch):
    assert lines(monkeypatch, 100, 0.001) == []
