"""No hook or mode of pytest makes a run look as if it had passed."""

import pytest
from support.replay import stand_in

ENGINE = "--trt-engine=m.engine"
FILTERS = {
    "silent": "items[:] = [item for item in items if 'contract' not in item.name]",
    "announced": "config.hook.pytest_deselected(items=[items.pop(2)])",
    "only-functions": "items[:] = [item for item in items if isinstance(item, pytest.Function)]",
    "everything": "items.clear()",
}


def filtering(pytester, how, order=""):
    pytester.makeconftest(f"""
        import pytest
        @pytest.hookimpl({order})
        def pytest_collection_modifyitems(config, items):
            {FILTERS[how]}
    """)


@pytest.mark.usefixtures("broken_project")
class TestDroppedChecks:
    @pytest.mark.parametrize("order", ["tryfirst=True", "trylast=True"])
    @pytest.mark.parametrize("how", FILTERS)
    def test_a_hook_cannot_drop_a_check(self, pytester, gate, how, order):
        filtering(pytester, how, order)
        verdict = gate(ENGINE, replay=True)
        assert verdict.errors == ["check-not-run"]
        assert verdict.outcomes["m.engine::contract"] == "not-run"
        assert "A hook removed" in verdict.output

    @pytest.mark.parametrize("xdist", [(), ("-n", "2")], ids=["serial", "xdist"])
    def test_an_option_excuses_only_what_it_names(self, pytester, gate, xdist):
        filtering(pytester, "announced")
        verdict = gate(ENGINE, "-k", "not load", *xdist, replay=True, isolated=True)
        assert (verdict.errors, verdict.ids("deselected")) == (
            ["check-not-run"],
            ["m.engine::load"],
        )
        assert verdict.finding("check-not-run")["message"].endswith(": m.engine::contract")

    @pytest.mark.parametrize(
        "option", ["-k own", "-m mine", "--deselect m.engine::contract", "m.engine::load"]
    )
    def test_options_leave_checks_out(self, pytester, gate, option):
        pytester.makeini("[pytest]\nmarkers = mine")
        pytester.makepyfile(test_own="import pytest\n@pytest.mark.mine\ndef test_own(): pass")
        verdict = gate(ENGINE, *option.split(), replay=True)
        assert (verdict.status, verdict.gaps["m.engine::contract"]) == (0, "deselected")

    @pytest.mark.parametrize("option", ["--lf", "--sw"])
    def test_pytests_memory_of_a_failure_leaves_checks_out(self, pytester, gate, option):
        assert gate(ENGINE, option, replay=True).status != 0
        stand_in(pytester.path / "m.engine", "relu")
        verdict = gate(ENGINE, option, replay=True)
        assert (verdict.status, verdict.gaps["m.engine::file"]) == (0, "deselected")

    @pytest.mark.parametrize(
        "option", ["--fixtures", "--fixtures-per-test", "--markers", "--cache-show", "--setup-only"]
    )
    def test_a_mode_that_runs_nothing_fails_only_if_all_is_required(self, pytester, option):
        assert pytester.runpytest(ENGINE, option).ret == 0
        strict = pytester.runpytest(ENGINE, option, "--trt-require-all")
        assert (strict.ret, "pytest-trt: failed" in f"{strict.stdout}{strict.stderr}") == (1, True)

    @pytest.mark.parametrize(
        "hook",
        [
            "def pytest_sessionstart(): pytest.exit('early', 0)",
            "def pytest_runtest_setup(): pytest.exit('early', 0)",
            "@pytest.hookimpl(wrapper=True)\n"
            "def pytest_sessionfinish(session):\n yield\n session.exitstatus = 0",
        ],
    )
    def test_a_hook_cannot_end_a_failed_run_with_0(self, pytester, hook):
        pytester.makeconftest(f"import pytest\n{hook}")
        assert pytester.runpytest("-p", "support.replay", ENGINE).ret == 1
