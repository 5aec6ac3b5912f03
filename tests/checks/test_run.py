"""The built-in checks, on real engines and on what the worker said of them."""

import json
import xml.etree.ElementTree as ElementTree

import pytest
from support import replay, zoo
from support.recordings import FULL, RTX, question
from support.replay import stand_in

from pytest_trt.worker import protocol

RUNS = [f"m.engine::run[profile0-{point}]" for point in ("min", "opt", "max")]


@pytest.fixture
def check(pytester, gate):
    """Check m.engine, which stands in for a recorded engine."""

    def run(recording, *arguments, settings=None, **keywords):
        stand_in(pytester.path / "m.engine", recording)
        if settings is not None:
            (pytester.path / "pytest-trt.toml").write_text(settings)
        return gate("--trt-engine=m.engine", *arguments, replay=True, **keywords)

    return run


def requests(kind):
    return [request for request in replay.ReplayWorker.requests if isinstance(request, kind)]


def test_first_use(pytester, check):
    verdict = check("relu", "--trt-require-all")
    assert verdict.errors == ["snapshot-missing"]
    assert "--trt-require-all" not in verdict.finding("snapshot-missing")["remedy"]
    assert "--trt-engine=m.engine" in verdict.finding("snapshot-missing")["remedy"]
    assert "Wrote trt-snapshots/m.json" in check("relu", "--trt-update").output
    verdict = check("relu")
    assert verdict.data["verdict"] == "passed"
    assert list(verdict.outcomes) == [
        "m.engine::file",
        "m.engine::load",
        "m.engine::contract",
        *RUNS,
    ]
    assert (len(requests(protocol.Start)), len(requests(protocol.Load))) == (1, 1)


@pytest.mark.parametrize("name", [*zoo.HEALTHY, "data-dependent"])
def test_healthy_engines_pass(repo, name):
    repo.engine(name)
    assert repo.gate("--trt-update").status == 0
    verdict = repo.gate()
    assert (verdict.rules(), set(verdict.outcomes.values())) == ([], {"passed"})
    assert bool(verdict.gaps) == (name == "aliased")


@pytest.mark.parametrize("name", ["two-profiles", "fixed-profiles", "shape-tensor-32", "hwc8"])
def test_a_snapshot_is_the_same_on_every_tensorrt(name):
    rtx, full = (replay.reply(name, "load", each).bindings.contract for each in (RTX, FULL))
    assert rtx == full


@pytest.mark.parametrize(
    ("name", "errors", "words"),
    [
        ("nan", ["output-not-finite"], "The values of x were generated"),
        ("writes-nothing", ["output-not-written"], "3 of 3 elements were not written"),
        ("refuses", ["enqueue-failed"], "TensorRT refused the enqueue"),
        ("logs-an-error", ["enqueue-failed"], "logged an error"),
        ("contradictory", ["not-ready"], "x [4, 3], z [8, 3]"),
        ("contradictory-inside", ["not-ready"], "x [4, 3], z [8, 3]"),
        ("too-large", ["gpu-memory-exhausted"], "y needs 640,000,000,000 bytes"),
        ("crashes", ["worker-crashed"], "Segmentation fault"),
        ("stripped", ["weights-stripped"], "it was not run"),
    ],
)
def test_faulty_engines_fail(repo, name, errors, words):
    repo.engine(name)
    verdict = repo.gate("--trt-update")
    assert verdict.errors == errors
    assert len(verdict.ids("failed")) == len(errors)
    assert words in verdict.output
    assert "pytest_trt/" not in verdict.output


@pytest.mark.parametrize(
    ("name", "key"), [("nan", "non-finite"), ("writes-nothing", "partly-written")]
)
def test_an_output_can_be_so_by_design(check, name, key):
    assert check(name, "--trt-update", settings=f"models.m.outputs.y.{key} = true").status == 0
    verdict = check(name, settings=f"models.m.outputs.Y.{key} = true")
    assert verdict.errors == ["inputs-invalid"]
    assert "Did you mean y?" in verdict.output


@pytest.mark.parametrize("quarter", range(4))
def test_a_damaged_plan_is_refused_or_loads(repo, quarter):
    repo.damaged_engine(quarter)
    verdict = repo.gate("-k", "load", "--trt-timeout=20")  # It must never be run.
    refusals = {"load-failed", "worker-crashed", "worker-timed-out"}
    assert set(verdict.errors) <= refusals
    assert verdict.errors or quarter  # Zeroed weights are as good as any others.


@pytest.mark.parametrize("name", [f"damaged-{quarter}" for quarter in range(4)])
def test_a_damaged_plan_is_one_failure_that_the_rest_point_to(pytester, check, name):
    stand_in(pytester.path / "z.engine", "relu")
    verdict = check(name, "--trt-engine=z.engine", "--trt-update")
    assert verdict.ids("failed") == ["m.engine::load"]
    assert verdict.errors[0] in ("load-failed", "worker-crashed", "worker-timed-out")
    assert all("m.engine::load" in verdict.gaps[id] for id in ("m.engine::contract", *RUNS))
    assert len(verdict.ids("passed")) == 1 + 6
    assert not (pytester.path / "trt-snapshots/m.json").exists()


def test_deselecting_load_does_not_hide_its_failure(check):
    assert check("damaged-0", "-k", "max").ids("failed") == [RUNS[2]]


def test_only_a_selected_run_enqueues(check):
    verdict = check("relu", "-k", "load")
    assert (verdict.data["verdict"], requests(protocol.Execute)) == ("incomplete", [])
    assert verdict.gaps == dict.fromkeys(
        ["m.engine::file", "m.engine::contract", *RUNS], "deselected"
    )
    assert "Not verified:" in verdict.output
    assert check("relu", "-k", "load", "--trt-require-all").errors == ["check-not-run"]


def test_profiles_that_the_snapshot_lacks_are_run_all_the_same(check):
    check("relu", "--trt-update")
    verdict = check("two-profiles")
    assert (verdict.status, verdict.rules()) == (0, ["profile-added", "snapshot-outdated"])
    assert len({question(request) for request in requests(protocol.Execute)}) == 6

    check("two-profiles", "--trt-update")
    assert check("two-profiles").outcomes["m.engine::run[profile1-max]"] == "passed"
    assert len(requests(protocol.Execute)) == 6

    verdict = check("relu", "--trt-update")
    assert verdict.data["verdict"] == "passed"
    assert [change["rule"] for change in verdict.data["updates"][0]["changes"]] == [
        "profile-removed"
    ]


def test_exit_first_and_last_failed(check):
    verdict = check("nan", "--trt-update", "-x")
    assert verdict.ids("not-run") == RUNS[1:]
    assert check("nan", "--lf").ids("failed") == RUNS[:1]
    assert len(requests(protocol.Execute)) == 1


def test_junit(pytester, check):
    check("nan", "--trt-update", "--junitxml=junit.xml")
    suite = ElementTree.parse(pytester.path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "1")
    assert "output-not-finite" in suite.find("testcase/failure").text


def test_the_repos_tests_run_too_unless_only(pytester, check):
    pytester.makepyfile("def test_mine(): assert False")
    assert check("relu", "--trt-update").status == 1
    assert check("relu", "--trt-only").status == 0


@pytest.mark.parametrize("marker", ["skip", "xfail"])
def test_a_marker_from_a_conftest_cannot_turn_a_failure_green(pytester, check, marker):
    pytester.makeconftest(f"""
        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker("{marker}")
    """)
    assert check("nan", "--trt-update").status == 1


def test_collecting_touches_no_engine(check):
    assert check("relu", "--collect-only").status == 0
    assert replay.ReplayWorker.requests == []
    assert check("relu", "--collect-only", "--trt-require-all").errors == ["check-not-run"]


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "--fixtures", "--help"])
def test_a_dry_run_keeps_the_earlier_report(pytester, check, option):
    check("relu", "--trt-update", "--trt-report=kept.json")
    earlier = (pytester.path / "kept.json").read_text()
    pytester.runpytest("--trt-engine=m.engine", "--trt-report=kept.json", option)
    assert (pytester.path / "kept.json").read_text() == earlier


def test_shapes_to_replay_are_never_ignored(pytester, check):
    assert "No model is selected" in str(pytester.runpytest("--trt-shapes=x:1x3").stderr)
    assert check("relu", "--trt-shapes=x:1y3").status == pytest.ExitCode.USAGE_ERROR
    assert check("relu", "--trt-shapes=x:9x3", "--trt-update").ids("failed") == ["m.engine::sweep"]


def test_lowering_a_blocking_rule_lists_what_it_leaves_unverified(check):
    verdict = check("relu", settings='rules.snapshot-missing = "warning"')
    assert (verdict.data["verdict"], list(verdict.gaps)) == ("incomplete", ["m.engine::contract"])


def test_files_of_one_model_have_to_agree(pytester, gate):
    pytester.makefile(".toml", **{"pytest-trt": 'rules.triton-rtx-plan = "info"'})
    stand_in(pytester.path / "repository/detector/1/model.plan", "relu")
    second = stand_in(pytester.path / "repository/detector/2/model.plan", "relu")
    assert gate("--trt-engine=repository", "--trt-update", replay=True).status == 0
    stand_in(second, "static")
    verdict = gate("--trt-engine=repository", "--trt-update", replay=True)
    assert verdict.ids("failed") == ["repository/detector/2/model.plan::contract"]
    stored = json.loads((pytester.path / "trt-snapshots/detector.json").read_text())
    assert stored["tensors"][0]["shape"] == [-1, 3]


def test_a_report_that_cannot_be_written_fails_the_run(pytester):
    stand_in(pytester.path / "m.engine", "relu")
    options = ("--trt-engine=m.engine", "--trt-update", "--trt-report=m.engine/report.json")
    result = pytester.runpytest("-p", "support.replay", *options)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*A report cannot be written*report.json*"])


class TestNeeds:
    def test_accepts(self, check):
        fits = "models.m.accepts = [{ x = [1, 3] }, { x = [16, 3] }]"
        assert check("two-profiles", "--trt-update", settings=fits).status == 0
        verdict = check(
            "two-profiles", settings="models.m.accepts = [{ x = [17, 3] }, { X = [1] }]"
        )
        assert verdict.errors == ["shape-not-accepted"] * 2
        assert "profile 1 takes [5, 3]..[16, 3]" in verdict.output
        assert "X is not an input" in verdict.output

    @pytest.mark.parametrize(
        ("name", "target", "errors"),
        [
            ("relu", 'tensorrt = "1.4", compute-capability = "9.0"', []),
            ("relu", 'tensorrt = "1.40"', ["version-mismatch"]),
            ("relu", 'tensorrt = "10.3"', ["version-mismatch"]),
            ("relu", 'compute-capability = "8.6"', ["target-unverified"]),
            ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "8.6"', []),
            ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "7.5"', ["device-mismatch"]),
            ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "8.7"', ["target-unverified"]),
        ],
    )
    def test_target(self, check, name, target, errors):
        verdict = check(name, "--trt-update", settings=f"models.m.target = {{ {target} }}")
        assert verdict.errors == errors
        assert verdict.outcomes["m.engine::target"] == ("failed" if errors else "passed")

    def test_a_target_that_is_not_established_never_passes(self, check):
        settings = 'rules.target-unverified = "info"\nmodels.m.target.compute-capability = "8.6"'
        verdict = check("relu", "--trt-update", settings=settings)
        assert (verdict.data["verdict"], list(verdict.gaps)) == ("incomplete", ["m.engine::target"])


def test_a_profile_that_cannot_fit_is_refused_before_it_is_tried(check):
    verdict = check("too-large", "--trt-update")
    assert "Nothing was allocated" in verdict.finding("gpu-memory-exhausted")["message"]
    assert [request.inputs.point for request in requests(protocol.Execute)] == ["min", "opt"]
