"""`pytest-trt report`: the JSON reports of a CI matrix as one."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import policy_of
from pytest_trt.facts.base import UsageError
from pytest_trt.files.records import read_report
from pytest_trt.reports.formats import check_target, remove_old, write_report
from pytest_trt.reports.matrix import Matrix
from pytest_trt.reports.merging import merge
from pytest_trt.reports.text import inert, reservations
from pytest_trt.settings.project import load_project


def report(arguments: Namespace, answer: Answer) -> None:
    paths: list[Path] = arguments.files
    for output in arguments.output:
        check_target(output, "-o ")
        if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
            raise UsageError(f"-o {output} is one of the reports to merge.")
    remove_old(arguments.output)
    # Jobs tend to give their reports one name, in folders of their own.
    common = os.path.commonpath([Path(os.path.abspath(path)).parent for path in paths])
    reports = {os.path.relpath(path, common): read_report(path) for path in paths}
    merged = merge(reports, policy_of(load_project(Path.cwd())))
    matrix = Matrix(merged)
    answer.before += (*map(inert, matrix.lines()), "")
    answer.findings += merged.findings
    answer.of_other_runs = True
    answer.data |= {"not_verified": merged.not_verified, "verdict": merged.verdict}
    answer.data["matrix"] = matrix.cells
    answer.after += map(inert, reservations(merged))
    answer.after += ("", str(merged))
    for output in arguments.output:
        try:
            write_report(output, merged)
        except OSError as error:
            answer.of_other_runs = False
            raise UsageError(f"{output} cannot be written: {error.strerror}.") from None
