"""The fixtures and assertions, as far as they need no GPU."""

import json

import numpy as np
import pytest
from conftest import validator
from msgspec.structs import replace
from support import replay
from support.replay import stand_in

import pytest_trt
from pytest_trt import UNKNOWN, assert_accepts, assert_bindings, assert_matches_schema, assert_ready

REPORT = replay.reply("two-profiles", "load").bindings


@pytest.fixture
def users(pytester):
    """Run a user's test file against the models a (relu) and b (two-profiles)."""
    stand_in(pytester.path / "a.engine", "relu")
    stand_in(pytester.path / "b.engine", "two-profiles")

    def run(source, *arguments):
        pytester.makepyfile(test_user=f"import pytest\n{source}")
        return pytester.runpytest("-p", "support.replay", "-v", "-rs", *arguments)

    run("", "--trt-engine=.", "--trt-update")
    return run


BOTH = ("--trt-engine=.", "-k", "test_user")


def test_a_test_runs_once_a_model(users):
    result = users("def test_it(trt_binding_report): assert trt_binding_report.inputs", *BOTH)
    result.stdout.fnmatch_lines(["*test_it[[]a[]] PASSED*", "*test_it[[]b[]] PASSED*"])


@pytest.mark.parametrize(
    "fixture", ["trt_engine", "trt_context", "trt_binding_report", "trt_snapshot"]
)
def test_no_model_is_an_error(users, fixture):
    result = users(f"def test_it({fixture}): pass", "--trt-gpu=required")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["This test needs a model.*"])


@pytest.mark.parametrize(
    ("marker", "outcome", "words"),
    [
        ("'b', profile=1", "passed", "test_it[[]b[]]"),
        ("model='a', profile=1", "errors", "there is no profile 1"),
        ("'bb'", "errors", "Did you mean b?"),
        ("modle='b'", "errors", "takes model= and profile="),
    ],
)
def test_the_marker(users, marker, outcome, words):
    body = "def test_it(trt_binding_report): assert trt_binding_report.profile_index == 1"
    result = users(f"@pytest.mark.trt({marker})\n{body}", *BOTH)
    result.assert_outcomes(**{outcome: 1})
    result.stdout.fnmatch_lines([f"*{words}*"])


@pytest.mark.parametrize(
    ("markers", "seen"),
    [
        (["'a'", "'b', profile=1"], {"a": 0, "b": 1}),
        (["'b'", "profile=1"], {"b": 1}),
        (["model=None"], {"a": 0, "b": 0}),
        (["profile=1", "model='b'", "'b'"], {"b": 1}),
    ],
)
def test_several_markers(users, markers, seen):
    head = "pytestmark = pytest.mark.trt('a')\n" + "".join(
        f"@pytest.mark.trt({m})\n" for m in markers
    )
    body = f"assert trt_binding_report.profile_index == {seen}[request.node.name[-2]]"
    result = users(f"{head}def test_it(trt_binding_report, request): {body}", *BOTH)
    result.assert_outcomes(passed=len(seen))


def test_two_profiles_for_one_model_are_refused(users):
    head = "@pytest.mark.trt('b', profile=0)\n@pytest.mark.trt('b', profile=1)\n"
    result = users(f"{head}def test_it(trt_binding_report): pass", *BOTH)
    result.stdout.fnmatch_lines(["The trt markers give b two profiles.*"])


def test_a_test_for_a_model_that_is_not_selected_is_listed(users):
    result = users("@pytest.mark.trt('b')\ndef test_it(trt_engine): pass", "--trt-engine=a.engine")
    result.stdout.fnmatch_lines(
        ["Not verified:", "*the model b is not selected", "*test_it[[]b[]]"]
    )


def test_a_plan_that_crashed_the_worker_stays_out_of_pytests_process(pytester, users):
    crashing = next(
        name
        for name in (f"damaged-{quarter}" for quarter in range(4))
        if replay.reply(name, "load").kind == "crashed"
    )
    stand_in(pytester.path / "a.engine", crashing)
    source = "def test_it(trt_context): pass"
    users(source, "--trt-engine=a.engine").assert_outcomes(passed=1, failed=1, skipped=5)
    result = users(source, "--trt-engine=a.engine", "-k", "test_it")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["a: worker-crashed (error)"])


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ("pass", ["  worker-crashed, reported by a.engine::run*", "*test_it[[]a[]]"]),
        ("items.reverse()", ["ERROR * - Failed: a: worker-crashed*"]),
    ],
)
def test_an_engine_that_crashed_while_it_ran_stays_out_too(pytester, users, order, words):
    stand_in(pytester.path / "a.engine", "crashes")
    pytester.makeconftest(f"def pytest_collection_modifyitems(items): {order}")
    result = users("def test_it(trt_engine): pass", "--trt-engine=a.engine", "-rE")
    result.stdout.fnmatch_lines(words)


def test_trt_device_without_a_gpu(pytester):
    pytester.makepyfile("def test_it(trt_device): pass")
    pytester.runpytest_subprocess().assert_outcomes(errors=1)
    pytester.runpytest_subprocess("--trt-gpu=optional").assert_outcomes(skipped=1)


def test_trt_snapshot(pytester, users):
    source = """
def test_equal(trt_binding_report, trt_snapshot):
    assert trt_binding_report == trt_snapshot
def test_method(trt_binding_report, trt_snapshot):
    trt_snapshot.assert_match(trt_binding_report)
    assert trt_snapshot.contract == trt_binding_report.contract
"""
    users(source, *BOTH).assert_outcomes(passed=4)
    stand_in(pytester.path / "a.engine", "static")
    result = users(source, *BOTH)
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["E*a: dimension-frozen (error)"] * 2)
    users(source, "--trt-engine=a.engine", "--trt-update").assert_outcomes(passed=8)


def test_records_are_frozen_and_fit_their_schemas():
    for name in ("types", "chw32", "shape-tensor", "aliased"):
        readiness = replay.reply(name, "run 0 min").ran.readiness
        report = replace(replay.reply(name, "load").bindings, readiness=readiness)
        validator("binding-report").validate(json.loads(report.to_json()))
        validator("readiness").validate(readiness.to_dict())
        assert report.is_ready_for_enqueue
        assert "\n" not in "".join(
            map(str, (report, readiness, *report.tensors, *readiness.tensors))
        )
    with pytest.raises(AttributeError):
        REPORT.profile_index = 1


def test_a_tensor_binding():
    x = replay.reply("chw32", "load").bindings.tensor("x")
    assert (x.index, x.format, x.vectorized_dim, x.components_per_element) == (0, "CHW32", 1, 32)
    assert x.profiles[0].max == (3, 5, 4, 3)
    with pytest.raises(KeyError, match="Did you mean x"):
        REPORT.tensor("X")


def test_unknown_is_neither_true_nor_false():
    assert UNKNOWN == "unknown"
    with pytest.raises(TypeError, match="unknown"):
        bool(UNKNOWN)


def test_every_public_name_resolves():
    assert [name for name in pytest_trt.__all__ if not hasattr(pytest_trt, name)] == []


def test_assert_bindings():
    for dtype in ("FLOAT", "float32", np.float32, np.dtype("f4")):
        assert_bindings(REPORT, inputs={"x": (dtype, [-1, 3])}, outputs={"y": (dtype, (-1, 3))})
    with pytest.raises(AssertionError, match=r"- input x float16 \[-1, 3\]\n  \+ input x float32"):
        assert_bindings(REPORT, inputs={"x": ("HALF", [-1, 3])})
    with pytest.raises(AssertionError, match=r"\+ output y"):
        assert_bindings(REPORT, outputs={})
    with pytest.raises(TypeError):
        assert_bindings(REPORT)
    with pytest.raises(TypeError, match="dtype, shape"):
        assert_bindings(REPORT, inputs={"x": [-1, 3]})


def test_assert_accepts():
    assert_accepts(REPORT, x=[9, 3])
    assert_accepts(REPORT, {"x": [9, 3]}, profile=1)
    with pytest.raises(AssertionError, match=r"profile 0 takes \[1, 3\]..\[4, 3\]"):
        assert_accepts(REPORT, x=[9, 3], profile=0)
    with pytest.raises(AssertionError, match="No profile takes x"):
        assert_accepts(REPORT, x=[17, 3])
    for wrong in ({}, {"x": 8}, {"x": "8x3"}, {"x": [2.5, 3]}, {"x": np.zeros((2, 3))}):
        with pytest.raises(TypeError, match="takes shapes"):
            assert_accepts(REPORT, wrong)


def test_assert_ready():
    assert_ready(replay.reply("relu", "run 0 min").ran.readiness)
    with pytest.raises(AssertionError, match="Dimensions with name N must be equal"):
        assert_ready(replay.reply("contradictory", "run 0 max").ran.readiness)
    with pytest.raises(AssertionError, match="Only a context can be ready"):
        assert_ready(REPORT)


def test_assert_matches_schema(tmp_path):
    def all_of(dtype):
        return {"properties": {"tensors": {"items": {"properties": {"dtype": {"const": dtype}}}}}}

    (tmp_path / "s.json").write_text(json.dumps(all_of("FLOAT")), encoding="utf-8-sig")
    assert_matches_schema(REPORT, tmp_path / "s.json")
    with pytest.raises(AssertionError, match=r"\$.tensors\[1\].dtype \(y\): 'HALF' was expected"):
        assert_matches_schema(REPORT, all_of("HALF"))
    with pytest.raises(ValueError, match="The schema is invalid"):
        assert_matches_schema(REPORT, {"type": "thing"})
