"""Whether one contract takes what another gives."""

import pytest
from support.contracts import engine, output, same, tensor
from support.links import LOOP, decoder, judge_links

from pytest_trt.facts.pipelines import Pipeline, PipelineLink


def between(given, taken):
    return judge_links("a:y -> b:x", a=same(given), b=same(taken))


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
    (finding,), _ = judge_links("a:y -> b:x", a=same("2 3"), b=engine(taken, output("y", "1")))
    assert words in finding.message


def test_one_profile_has_to_take_all_links_at_once():
    producer = engine(tensor("x", "1"), output("p", "2"), output("q", "8"))
    crossed = engine(tensor("p", "1..4|5..8"), tensor("q", "1..4|5..8"), output("y", "1"))
    assert judge_links("a:p -> b:p", a=producer, b=crossed) == ([], [])
    (finding,), _ = judge_links("a:* -> b:*", a=producer, b=crossed)
    assert finding.witness == {"p": (2,), "q": (8,)}


def test_tensors_of_one_batch_are_not_crossed():
    producer = engine(tensor("x", "1..8"), output("p", "1..8"), output("q", "1..8"))
    consumer = engine(tensor("p", "1..4|5..8"), tensor("q", "1..4|5..8"), output("y", "1"))
    assert judge_links("a:* -> b:*", a=producer, b=consumer) == ([], [])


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
    findings, (gap,) = judge_links("a:y -> b:x", a=producer, b=consumer)
    assert (findings, words in gap) == ([], True)


def test_a_gap_between_profiles_can_be_closed_from_either_side():
    (finding,), _ = judge_links(LOOP, d=decoder("1 0 | 1 8..63", "1 1..32 | 1 9..64"))
    assert finding.remedy.startswith("Lower --minShapes, or raise --maxShapes, for past.0.")


@pytest.mark.parametrize(("second", "together"), [("2 4", True), ("3 4", False)])
def test_what_two_models_give_has_to_meet_in_one_profile(second, together):
    both = engine(tensor("p", "2 4 | 3 4"), tensor("q", "2 4 | 3 4"), output("y", "1 | 1"))
    found = judge_links("a:y -> c:p", "b:y -> c:q", a=same("2 4"), b=same(second), c=both)
    gap = "whether one profile of c takes what a, b give together"
    assert found == ([], [] if together else [gap])


@pytest.mark.parametrize(
    ("layers", "words"), [("0", "d has no input past.1."), ("012", "d has no output present.2.")]
)
def test_a_layer_that_only_one_side_has(layers, words):
    findings, _ = judge_links(LOOP, d=decoder("1 0..7", "1 1..8", layers))
    assert [words in f.message for f in findings if f.rule == "link-broken"] == [True]


def test_another_link_may_feed_part_of_a_pattern():
    contracts = {"d": decoder("1 8", "1 8", "012"), "e": same("1 8")}
    assert judge_links(LOOP, "e:y -> d:past.2", **contracts) == ([], [])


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
