"""The gate under pytest's own options, markers and reports."""

import xml.etree.ElementTree as ElementTree

import pytest
from support import replay
from support.replay import requests
from support.verdicts import RUNS

from pytest_trt.worker import protocol


def test_exit_first_and_last_failed(check_engine):
    verdict = check_engine("nan", "--trt-update", "-x")
    assert verdict.ids("not-run") == RUNS[1:]
    assert check_engine("nan", "--lf").ids("failed") == RUNS[:1]
    assert len(requests(protocol.Execute)) == 1


def test_junit(pytester, check_engine):
    check_engine("nan", "--trt-update", "--junitxml=junit.xml")
    suite = ElementTree.parse(pytester.path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "1")
    assert "output-not-finite" in suite.find("testcase/failure").text


def test_the_repos_tests_run_too_unless_only(pytester, check_engine):
    pytester.makepyfile("def test_mine(): assert False")
    assert check_engine("relu", "--trt-update").status == 1
    assert check_engine("relu", "--trt-only").status == 0


@pytest.mark.parametrize("marker", ["skip", "xfail"])
def test_a_marker_from_a_conftest_cannot_turn_a_failure_green(pytester, check_engine, marker):
    pytester.makeconftest(f"""
        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker("{marker}")
    """)
    assert check_engine("nan", "--trt-update").status == 1


def test_collecting_touches_no_engine(check_engine):
    assert check_engine("relu", "--collect-only").status == 0
    assert replay.ReplayWorker.requests == []
    assert check_engine("relu", "--collect-only", "--trt-require-all").errors == ["check-not-run"]


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "--fixtures", "--help"])
def test_a_dry_run_keeps_the_earlier_report(pytester, check_engine, option):
    check_engine("relu", "--trt-update", "--trt-report=kept.json")
    earlier = (pytester.path / "kept.json").read_text()
    pytester.runpytest("--trt-engine=m.engine", "--trt-report=kept.json", option)
    assert (pytester.path / "kept.json").read_text() == earlier
