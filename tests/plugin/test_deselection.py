"""No hook, mode of pytest or failed write makes a run look as if it had passed."""

import json
from functools import partial

import pytest
from support import zoo
from support.replay import stand_in

ENGINE = "--trt-engine=m.engine"
FILTERS = {
    "silent": "items[:] = [item for item in items if 'contract' not in item.name]",
    "announced": "config.hook.pytest_deselected(items=[items.pop(2)])",
    "only-functions": "items[:] = [item for item in items if isinstance(item, pytest.Function)]",
    "everything": "items.clear()",
}


@pytest.fixture
def broken(pytester, gate):
    """A project with a test of its own, whose engine has broken its contract."""
    stand_in(pytester.path / "m.engine", "relu")
    gate(ENGINE, "--trt-update", replay=True)
    stand_in(pytester.path / "m.engine", "static")
    pytester.makepyfile(test_own="def test_own(): pass")


def filtering(pytester, how, order=""):
    pytester.makeconftest(f"""
        import pytest
        @pytest.hookimpl({order})
        def pytest_collection_modifyitems(config, items):
            {FILTERS[how]}
    """)


@pytest.mark.usefixtures("broken")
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


def test_a_report_is_written_through_a_link(pytester, gate, broken):
    link, target = pytester.path / "r.json", pytester.path / "public/latest.json"
    link.symlink_to("public/latest.json")
    for options, verdict in ((["-k", "load"], "incomplete"), ([], "failed")):
        gate(ENGINE, "--trt-report=r.json", *options, replay=True)
        assert (link.is_symlink(), json.loads(target.read_text())["verdict"]) == (True, verdict)
    assert gate("--trt-engine=absent", "--trt-report=r.json").status == 4
    assert (link.is_symlink(), target.exists()) == (True, False)


def test_a_link_to_itself_is_a_report_that_cannot_be_written(pytester, gate, broken):
    (pytester.path / "r.json").symlink_to("r.json")
    verdict = gate(ENGINE, "-k", "load", "--trt-report=r.json", replay=True)
    assert verdict.errors == ["report-not-written"]


@pytest.mark.builder
def test_no_engine_is_saved_by_a_run_that_fails_at_its_end(pytester, gate, monkeypatch):
    save = partial(gate, "--trt-onnx=.", "--trt-gpu=optional", "--trt-update", "--trt-save=out")

    def saved():
        return {path.name: path.read_bytes() for path in pytester.path.glob("out/*")}

    def assert_nothing_saved(verdict, rule):
        assert (verdict.errors, verdict.data["saved"], saved()) == ([rule], [], before)
        assert "out/a.engine was not written: the run failed. An older file" in verdict.output

    zoo.relu("", "float[1]").save(pytester.path / "a.onnx")
    assert (save().status, list(before := saved())) == (0, ["a.engine"])
    for name in "ab":
        zoo.relu("", "float[2]").save(pytester.path / f"{name}.onnx")

    assert_nothing_saved(save("--trt-report=a.onnx/r.html"), "report-not-written")

    with monkeypatch.context() as patch:
        patch.setenv("GITHUB_ACTIONS", "true")
        patch.setenv("GITHUB_STEP_SUMMARY", "a.onnx/summary")
        assert_nothing_saved(save(), "report-not-written")

    pytester.makeconftest("def pytest_trt_report(): 1 / 0")
    assert_nothing_saved(save(), "hook-failed")

    pytester.makeconftest("import os\ndef pytest_trt_report(): os.kill(os.getpid(), 15)")
    stopped = save(isolated=True)
    assert (stopped.status != 0, stopped.data, saved()) == (True, {}, before)

    pytester.makeconftest("")
    (pytester.path / "out/b.engine").write_text("not an engine")
    before = saved()
    assert_nothing_saved(save(), "save-failed")

    (pytester.path / "out/b.engine").unlink()
    assert (save().status, sorted(saved())) == (0, ["a.engine", "b.engine"])
    assert saved()["a.engine"] != before["a.engine"]
