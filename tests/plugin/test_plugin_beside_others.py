"""The gate beside other plugins, and beside the hooks that conftest.py files often have."""

import os
import sys
from pathlib import Path

import pytest
from support.replay import stand_in

INSTALLED = Path(sys.prefix, "plugins")  # By the Makefile, from plugins.txt.
ENGINE = "--trt-engine=m.engine"
PLUGINS = {
    "asyncio": "-p asyncio --asyncio-mode=auto",
    "cov": "-p pytest_cov --cov=.",
    "forked": "-p pytest_forked --forked",
    "html": "-p metadata -p html -p html_fixtures --html=pytest.html",
    "mock": "-p pytest_mock",
    "order": "-p pytest_order --order-scope=module --order-dependencies",
    "randomly": "-p randomly --randomly-seed=1",
    "rerunfailures": "-p rerunfailures --reruns=2",
    "split": "-p pytest-split --splits=1 --group=1",
    "sugar": "-p sugar --force-sugar",
    "timeout": "-p timeout --timeout=300",
}
if pytest.version_tuple >= (9, 2):  # There, pytest-forked 1.7 fails every test that it forks.
    PLUGINS["forked"] += " --trt-only"
PLUGINS["all"] = " ".join(PLUGINS.values())
PLUGINS["all-and-xdist"] = f"{PLUGINS['all']} -p xdist --numprocesses=2"
PLUGINS["retry"] = "-p pytest-retry --retries=2"  # It cannot be used with rerunfailures.


@pytest.fixture(autouse=True)
def _project(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    gate(ENGINE, "--trt-update", replay=True)
    pytester.makepyfile(test_own="def test_own(trt_binding_report): assert trt_binding_report")


@pytest.fixture
def beside(gate, monkeypatch):
    if not INSTALLED.exists() or pytest.version_tuple < (8, 4):
        pytest.skip("needs the plugins that make installs, and pytest 8.4 for those")
    monkeypatch.setenv("PYTHONPATH", str(INSTALLED), prepend=os.pathsep)
    return lambda name, *options: gate(*PLUGINS[name].split(), *options, replay=True, isolated=True)


@pytest.mark.parametrize("name", PLUGINS)
def test_a_healthy_engine_passes_and_a_broken_contract_fails(pytester, beside, name):
    healthy = beside(name, ENGINE)
    assert (healthy.data["verdict"], len(healthy.ids("passed"))) == ("passed", 6)
    stand_in(pytester.path / "m.engine", "static")
    broken = beside(name, ENGINE)
    assert (broken.status, broken.errors) == (1, ["dimension-frozen"])
    assert "m: dimension-frozen (error)" in broken.output


def test_the_groups_of_a_split_run_every_check_once(pytester, beside):
    stand_in(pytester.path / "m.engine", "static")
    groups = [beside("split", ENGINE, "--splits=2", f"--group={n}") for n in (1, 2)]
    assert [group.errors for group in groups] == [["dimension-frozen"], []]
    assert sorted(id for group in groups for id in group.ids("deselected")) == sorted(
        groups[0].outcomes
    )


def test_forked_files_of_one_model_still_have_to_agree(pytester, beside):
    stand_in(pytester.path / "other.engine", "static")
    verdict = beside("forked", "--trt-engine=m=*.engine", "--trt-update")
    assert verdict.errors == ["dimension-frozen"]


@pytest.mark.parametrize("name", ["rerunfailures", "retry"])
def test_a_fault_that_comes_and_goes_is_not_retried_away(pytester, beside, name):
    pytester.makeconftest("""
        divisors = [1, 1, 0]
        def pytest_trt_check():
            1 / divisors.pop()
    """)
    assert beside(name, ENGINE).errors == ["hook-failed"]


def test_hooks_can_read_a_check_as_they_read_a_test_function(pytester, gate):
    pytester.makeconftest("""
        def pytest_collection_modifyitems(items):
            for item in items:
                if "database" in item.fixturenames or item.cls or item.instance:
                    item.add_marker("skip")
                item.user_properties += [
                    ("about", (item.module.__name__, item.originalname, item.function.__doc__)),
                    ("name", item.obj.__name__),
                ]

        def pytest_runtest_makereport(item):
            assert item.funcargs.get("browser") is None
    """)
    assert gate(ENGINE, replay=True).data["verdict"] == "passed"
