"""How often a model can take its own outputs."""

import pytest
from msgspec.structs import replace
from support.contracts import engine, output, same, tensor
from support.links import LOOP, decoder, judge_links
from support.plans import ROOT

from pytest_trt.checks.pipeline.links import judge_pipeline
from pytest_trt.facts.events import Note
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.files import snapshots
from pytest_trt.settings.project import load_project


@pytest.mark.parametrize(
    ("past", "present", "steps"),
    [
        ("1..4 0..447", "1..4 1..448", 448),
        ("1 1..8", "1 2..12", 8),
        ("1 0..9", "1 4..13", 3),
        ("1 0 | 1 1..63", "1 1..32 | 1 2..64", 64),
        ("1 0..3 | 1 8..9", "1 1..4 | 1 9..10", 4),
    ],
)
def test_how_many_steps_fit(past, present, steps):
    (finding,), gaps = judge_links(LOOP, steps=steps, d=decoder(past, present))
    assert (finding.rule, finding.level, gaps) == ("loop-limited", "info", [])
    assert finding.message.startswith(f"{steps} steps of d fit")
    (finding,), _ = judge_links(LOOP, steps=steps + 1, d=decoder(past, present))
    assert (finding.rule, f"needs {steps + 1} steps" in finding.message) == ("link-broken", True)


@pytest.mark.parametrize(
    ("past", "present", "words"),
    [
        ("1 8", "1 9", "1 step of d fits"),
        ("1..4 0..7 64", "1..4 1..8 32", "axis 2: the output can be 32"),
        ("1..4 0 | 1..2 1..7", "1..4 1..4 | 1..2 2..8", "[4, 4], which d in profile 1 refuses"),
        ("1 0 | 1 1..32", "1 1..64 | 1 2..33", "can be 64, and the input takes 1..32"),
    ],
)
def test_a_cache_that_does_not_fit_its_own_input(past, present, words):
    (finding,), _ = judge_links(LOOP, d=decoder(past, present))
    assert (finding.rule, words in finding.message) == ("link-broken", True)


@pytest.mark.parametrize(("heard", "broken"), [("8 | 1..8", False), ("8 | 1", True)])
def test_each_step_has_to_take_what_other_models_give(heard, broken):
    inputs = tensor("heard", heard), tensor("past.0", "0 | 1..7")
    contracts = {"e": same("8"), "d": engine(*inputs, output("present.0", "1..4 | 2..8"))}
    (finding,), _ = judge_links("e:y -> d:heard", LOOP, **contracts)
    assert ("which d in profile 1 refuses" in finding.message) == broken


@pytest.mark.parametrize(("steps", "rule"), [(4, "loop-limited"), (5, "link-broken")])
def test_the_steps_that_are_needed_have_to_take_the_batch(steps, rule):
    tapering = decoder("1..2 1..4 | 1 5..20", "1..2 2..5 | 1 6..21")
    (finding,), _ = judge_links(LOOP, steps=steps, d=tapering)
    assert finding.rule == rule
    assert ("which d in profile 1 refuses" in finding.message) == (rule == "link-broken")


@pytest.mark.parametrize(("steps", "rule"), [(32, "loop-limited"), (33, "link-broken")])
def test_steps_are_counted_from_the_cache_that_another_model_hands_over(steps, rule):
    prefill = engine(*(output(f"present.{n}", "1..4 32..40") for n in "01"))
    contracts = {"p": prefill, "d": decoder("1..4 1..63", "1..4 2..64")}
    (finding,), _ = judge_links("p:present.* -> d:past.*", LOOP, steps=steps, **contracts)
    assert finding.rule == rule
    assert finding.headline == "32 steps of d fit, from the least that p gives."


@pytest.mark.parametrize(
    ("other", "ends"),
    [
        ("1..4 1..9..64", None),
        ("1..4 1..9..128", None),
        ("1..4 1", None),
        ("1..4 1..9..63", 63),
        ("1..4 1..9..16", 16),
    ],
)
def test_an_unlinked_input_that_may_end_the_loop_earlier(other, ends):
    inputs = tensor("mask", other), tensor("past.0", "1..4 0..8..63")
    _, gaps = judge_links(LOOP, steps=64, d=engine(*inputs, output("present.0", "1..4 1..9..64")))
    doubt = "whether axis 1 of mask grows with each step, as a mask does. In profile 0 it ends at"
    assert gaps == ([f"{doubt} {ends}, not 64"] if ends else [])


def test_a_state_of_one_size_has_no_limit():
    events = list(judge_pipeline(Pipeline((LOOP,), 5), {"d": decoder("1..4 8", "1..4 8")}))
    assert events == [Note("2 linked tensors"), Note("any number of steps of d fit")]


def test_whisper():
    project = load_project(ROOT / "examples/speech")
    pipeline = project.settings.pipelines["speech"]
    contracts = {m: snapshots.read(project.snapshot_path(m), m) for m in pipeline.models()}
    (finding,), gaps = judge_links(*pipeline.links, steps=pipeline.steps, **contracts)
    assert (finding.headline, gaps) == ("448 steps of decoder fit, from its smallest request.", [])
    features, _ = contracts["encoder"].tensors
    wider = replace(contracts["encoder"], tensors=(features, output("hidden", "1..2..4 1500 512")))
    broken = judge_links(*pipeline.links, **contracts | {"encoder": wider})[0][0]
    shown = (project.root / "README.md").read_text()
    assert all(line in shown for line in (*broken.message.split("\n"), broken.remedy))
