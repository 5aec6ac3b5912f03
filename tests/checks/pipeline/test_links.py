"""Whether one contract takes what another gives."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.contracts import engine, output, same, tensor
from support.plans import ROOT

from pytest_trt.checks.pipeline.feeding import requests_around
from pytest_trt.checks.pipeline.links import judge_pipeline
from pytest_trt.facts.events import Note, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import Pipeline, PipelineLink
from pytest_trt.files import snapshots
from pytest_trt.rules.contract.boxes import holds, uncovered
from pytest_trt.settings.project import load_project


def judge(*links, steps=None, **contracts):
    events = list(judge_pipeline(Pipeline(links, steps), contracts))
    findings = [event for event in events if isinstance(event, Finding)]
    return findings, [event.reason for event in events if isinstance(event, NotVerified)]


def between(given, taken):
    return judge("a:y -> b:x", a=same(given), b=same(taken))


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ("1..4 3", "1..4 3"),
        ("2..3 3", "1..8 3"),
        ("2 3", "1..4 1..3"),
        ("1..16 3", "1..4 3 | 5..16 3"),
        ("1..4 3 | 9..16 3", "9..16 3 | 1..4 3"),
        ("1..8 1..9", "1..8 1..4 | 1..2 5..9 | 3..8 5..9"),
    ],
)
def test_every_shape_is_taken(given, taken):
    assert between(given, taken) == ([], [])


@pytest.mark.parametrize(
    ("given", "taken", "witness", "words"),
    [
        ("1..4 5", "1..4 3", (4, 5), "axis 1: the output can be 5, and the input takes 3."),
        ("1..8 3", "1..4 3", (8, 3), "Rebuild b with --maxShapes=x:8x3, or narrow a."),
        ("1..4 3", "2..4 3", (1, 3), "--minShapes=x:1x3"),
        ("1..4 3 | 5..9 3", "1..8 3", (9, 3), "Profile 1 of a, at its max, gives [9, 3]"),
        ("1..2..16 3", "1..4 3 | 8..16 3", (5, 3), "can be 5, and the input takes 1..4 or 8..16"),
        ("1..8 1..9", "1..8 1..4 | 1..4 1..9", (8, 9), "no one profile takes them all"),
        ("1..8 1..9", "1..4 1..4", (8, 9), "--maxShapes=x:8x9,"),
    ],
)
def test_a_shape_that_is_refused_is_the_witness(given, taken, witness, words):
    (finding,), _ = between(given, taken)
    assert (finding.rule, finding.witness) == ("link-broken", {"x": witness})
    assert words in f"{finding.message} {finding.remedy}"


@pytest.mark.parametrize(
    ("taken", "words"),
    [
        (tensor("x", "2 3", "HALF"), "type is FLOAT, and the input's HALF"),
        (tensor("x", "2 3", format="CHW4"), "format is LINEAR, and the input's CHW4"),
        (tensor("x", "2 3 1"), "rank is 2, and the input's 3"),
        (tensor("xs", "2 3"), "b has no input x. Did you mean xs?"),
    ],
)
def test_ends_that_differ(taken, words):
    (finding,), _ = judge("a:y -> b:x", a=same("2 3"), b=engine(taken, output("y", "1")))
    assert words in finding.message


def test_one_profile_has_to_take_all_links_at_once():
    producer = engine(tensor("x", "1"), output("p", "2"), output("q", "8"))
    crossed = engine(tensor("p", "1..4|5..8"), tensor("q", "1..4|5..8"), output("y", "1"))
    assert judge("a:p -> b:p", a=producer, b=crossed) == ([], [])
    (finding,), _ = judge("a:* -> b:*", a=producer, b=crossed)
    assert finding.witness == {"p": (2,), "q": (8,)}


def test_tensors_of_one_batch_are_not_crossed():
    producer = engine(tensor("x", "1..8"), output("p", "1..8"), output("q", "1..8"))
    consumer = engine(tensor("p", "1..4|5..8"), tensor("q", "1..4|5..8"), output("y", "1"))
    assert judge("a:* -> b:*", a=producer, b=consumer) == ([], [])


@pytest.mark.parametrize(
    ("producer", "consumer", "words"),
    [
        (engine(tensor("x", "1..8"), output("y", "2..16")), same("2..4|6..16"), "can give x [5]"),
        (same("1..8 1..8"), same("1..4 1..4 | 5..8 5..8"), "whether a can give"),
        (engine(tensor("x", "4"), output("y", "-1")), same("1..4"), "axis 0 of a:y -> b:x"),
        (
            engine(tensor("x", "4"), output("y", "2", "INT32")),
            engine(tensor("x", "1..4 1..4", "INT32", values=True), output("y", "1")),
            "the values of a:y -> b:x",
        ),
    ],
)
def test_what_the_contracts_do_not_tell(producer, consumer, words):
    findings, (gap,) = judge("a:y -> b:x", a=producer, b=consumer)
    assert (findings, words in gap) == ([], True)


_RANGES = st.builds(lambda low, n: range(low, low + n), st.integers(0, 4), st.integers(1, 4))
_BOXES = st.tuples(_RANGES, _RANGES, _RANGES)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(_BOXES, st.lists(_BOXES, max_size=6))
def test_the_search_for_a_gap_agrees_with_trying_every_shape(space, boxes):
    gaps = [p for p in itertools.product(*space) if not any(holds(box, p) for box in boxes)]
    found = uncovered(space, boxes)
    assert found in gaps if gaps else found is None


def decoder(past, present, layers=("0", "1")):
    pasts = (tensor(f"past.{layer}", past) for layer in layers)
    return engine(*pasts, *(output(f"present.{layer}", present) for layer in "01"))


LOOP = "d:present.* -> d:past.*"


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
    (finding,), gaps = judge(LOOP, steps=steps, d=decoder(past, present))
    assert (finding.rule, finding.level, gaps) == ("loop-limited", "info", [])
    assert finding.message.startswith(f"{steps} steps of d fit")
    (finding,), _ = judge(LOOP, steps=steps + 1, d=decoder(past, present))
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
    (finding,), _ = judge(LOOP, d=decoder(past, present))
    assert (finding.rule, words in finding.message) == ("link-broken", True)


@pytest.mark.parametrize(("heard", "broken"), [("8 | 1..8", False), ("8 | 1", True)])
def test_each_step_has_to_take_what_other_models_give(heard, broken):
    inputs = tensor("heard", heard), tensor("past.0", "0 | 1..7")
    contracts = {"e": same("8"), "d": engine(*inputs, output("present.0", "1..4 | 2..8"))}
    (finding,), _ = judge("e:y -> d:heard", LOOP, **contracts)
    assert ("which d in profile 1 refuses" in finding.message) == broken


@pytest.mark.parametrize(("steps", "rule"), [(4, "loop-limited"), (5, "link-broken")])
def test_the_steps_that_are_needed_have_to_take_the_batch(steps, rule):
    tapering = decoder("1..2 1..4 | 1 5..20", "1..2 2..5 | 1 6..21")
    (finding,), _ = judge(LOOP, steps=steps, d=tapering)
    assert finding.rule == rule
    assert ("which d in profile 1 refuses" in finding.message) == (rule == "link-broken")


@pytest.mark.parametrize(("steps", "rule"), [(32, "loop-limited"), (33, "link-broken")])
def test_steps_are_counted_from_the_cache_that_another_model_hands_over(steps, rule):
    prefill = engine(*(output(f"present.{n}", "1..4 32..40") for n in "01"))
    contracts = {"p": prefill, "d": decoder("1..4 1..63", "1..4 2..64")}
    (finding,), _ = judge("p:present.* -> d:past.*", LOOP, steps=steps, **contracts)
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
    _, gaps = judge(LOOP, steps=64, d=engine(*inputs, output("present.0", "1..4 1..9..64")))
    doubt = "whether axis 1 of mask grows with each step, as a mask does. In profile 0 it ends at"
    assert gaps == ([f"{doubt} {ends}, not 64"] if ends else [])


def test_a_gap_between_profiles_can_be_closed_from_either_side():
    (finding,), _ = judge(LOOP, d=decoder("1 0 | 1 8..63", "1 1..32 | 1 9..64"))
    assert finding.remedy.startswith("Lower --minShapes, or raise --maxShapes, for past.0.")


@pytest.mark.parametrize(("second", "together"), [("2 4", True), ("3 4", False)])
def test_what_two_models_give_has_to_meet_in_one_profile(second, together):
    both = engine(tensor("p", "2 4 | 3 4"), tensor("q", "2 4 | 3 4"), output("y", "1 | 1"))
    found = judge("a:y -> c:p", "b:y -> c:q", a=same("2 4"), b=same(second), c=both)
    gap = "whether one profile of c takes what a, b give together"
    assert found == ([], [] if together else [gap])


def test_a_state_of_one_size_has_no_limit():
    events = list(judge_pipeline(Pipeline((LOOP,), 5), {"d": decoder("1..4 8", "1..4 8")}))
    assert events == [Note("2 linked tensors"), Note("any number of steps of d fit")]


@pytest.mark.parametrize(
    ("layers", "words"), [("0", "d has no input past.1."), ("012", "d has no output present.2.")]
)
def test_a_layer_that_only_one_side_has(layers, words):
    findings, _ = judge(LOOP, d=decoder("1 0..7", "1 1..8", layers))
    assert [words in f.message for f in findings if f.rule == "link-broken"] == [True]


def test_another_link_may_feed_part_of_a_pattern():
    contracts = {"d": decoder("1 8", "1 8", "012"), "e": same("1 8")}
    assert judge(LOOP, "e:y -> d:past.2", **contracts) == ([], [])


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("a:y->b:x", ("a", "y", "b", "x")),
        ("  größe : out:0 \t-> b 2:in put:0 ", ("größe", "out:0", "b 2", "in put:0")),
    ],
)
def test_a_link_as_it_is_typed(text, link):
    assert PipelineLink.parse(text) == PipelineLink(*link)


def test_models_run_after_those_that_feed_them():
    links = ("c:y -> c:x", "b:y -> c:z", "a:y -> b:x", "c:y -> d:x", "d:y -> c:w")
    assert Pipeline(links).models() == ["a", "b", "c", "d"]


def test_the_other_inputs_follow_the_linked_ones():
    inputs = tensor("ids", "1..4 1..16"), tensor("past", "1..4 0..9"), tensor("mask", "1..4 1..25")
    requests = list(requests_around(engine(*inputs, output("y", "1")), 0, {"past": (3, 5)}))
    assert requests[0] == {"ids": (3, 1), "past": (3, 5), "mask": (3, 1)}
    assert {"ids": (3, 1), "past": (3, 5), "mask": (3, 6)} in requests[:4]


def test_whisper():
    project = load_project(ROOT / "examples/speech")
    pipeline = project.settings.pipelines["speech"]
    contracts = {m: snapshots.read(project.snapshot_path(m), m) for m in pipeline.models()}
    (finding,), gaps = judge(*pipeline.links, steps=pipeline.steps, **contracts)
    assert (finding.headline, gaps) == ("448 steps of decoder fit, from its smallest request.", [])
    features, _ = contracts["encoder"].tensors
    wider = replace(contracts["encoder"], tensors=(features, output("hidden", "1..2..4 1500 512")))
    broken = judge(*pipeline.links, **contracts | {"encoder": wider})[0][0]
    shown = (project.root / "README.md").read_text()
    assert all(line in shown for line in (*broken.message.split("\n"), broken.remedy))
