"""Each contract rule on a pair of real models, and the verdicts against brute force."""

import functools
import itertools
import random

import pytest
from msgspec.structs import replace
from support import replay, zoo
from support.machine import needs_rtx
from support.zoo import BATCH, LARGE_BATCH, Spec, profiles, relu, shapes

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.snapshot import Range, Snapshot, TensorContract
from pytest_trt.rules.contract.changes import bump, compare, keep_known, unverified
from pytest_trt.rules.table import GROUPS


def static(inputs, outputs, body):
    def declare(names):
        return ", ".join(name if "[" in name else f"float[2] {name}" for name in names.split())

    return Spec(f"({declare(inputs)}) => ({declare(outputs)}) {{ {body} }}")


ONE = static("a", "y", "y = Relu(a)")
TWO_IN = static("a b", "y", "y = Add(a, b)")
TWO_OUT = static("a", "y z", "y = Relu(a) z = Neg(a)")
IMAGE = "(float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Relu(x) }"
SIZED = "(float[1] x, int64[2] s) => (float[4,4] y)"
SQUARE = "four = Constant<value = int64[2] {4, 4}>()"
CACHE = zoo.HEALTHY["aliased"]

FIRST_ROW = f"a = {zoo.INT % 0} e = {zoo.INT % 1} k = {zoo.INT % 0} y = Slice(x, a, e, k)"


def derived(body):
    return Spec(f"(float[N,3] x) => (float[M,3] y) {{ {body} }}", BATCH)


# The rule, the old and the new model, and the bump.
PAIRS = [
    ("input-added", ONE, TWO_IN, "major"),
    ("input-removed", TWO_IN, ONE, "major"),
    ("output-added", ONE, TWO_OUT, "major"),
    ("output-removed", TWO_OUT, ONE, "major"),
    ("tensor-renamed", ONE, static("b", "y", "y = Relu(b)"), "major"),
    ("tensor-reordered", TWO_OUT, static("a", "z y", "y = Relu(a) z = Neg(a)"), "major"),
    (
        "dtype-changed",
        ONE,
        Spec("(float[2] a) => (float16[2] y) { y = Cast<to = 10>(a) }"),
        "major",
    ),
    ("rank-changed", ONE, Spec("(float[2] a) => (float[2,1] y) { y = Flatten(a) }"), "major"),
    ("dimension-changed", relu("", "float[2,3]"), relu("", "float[4,3]"), "major"),
    ("dimension-frozen", relu(), relu("", "float[2,3]"), "major"),
    ("dimension-changed", relu(), derived("y = Concat<axis = 0>(x, x)"), "major"),
    ("dimension-frozen", relu(), derived(FIRST_ROW), "major"),
    ("dimension-frozen", relu(), relu("--optShapes=x:2x3"), "major"),
    ("dimension-made-dynamic", relu("", "float[2,3]"), relu(), "major"),
    ("format-changed", Spec(IMAGE), Spec(IMAGE, "--inputIOFormats=hwc"), "major"),
    (
        "shape-tensor-changed",
        Spec(
            f"{SIZED} {{ {SQUARE} f = Cast<to = 1>(s) m = ReduceSum(f)"
            " t = Add(x, m) y = Expand(t, four) }"
        ),
        Spec(
            f"{SIZED} {{ {SQUARE} e = Expand(x, s) m = ReduceSum<keepdims = 0>(e)"
            " y = Expand(m, four) }",
            shapes("s:1x1", "s:2x2", "s:4x4"),
        ),
        "major",
    ),
    (
        "alias-changed",
        Spec(CACHE.graph.replace("TensorScatter(cache, update, at)", "Add(cache, update)")),
        CACHE,
        "major",
    ),
    ("profile-removed", relu(profiles(BATCH, LARGE_BATCH)), relu(), "major"),
    ("profile-narrowed", relu(), relu(shapes("x:1x3", "x:1x3", "x:3x3")), "major"),
    ("profile-opt-changed", relu(), relu(shapes("x:1x3", "x:3x3", "x:4x3")), "patch"),
    ("profile-added", relu(), relu(profiles(BATCH, LARGE_BATCH)), "minor"),
    ("profile-widened", relu(), relu(shapes("x:1x3", "x:2x3", "x:9x3")), "minor"),
]


@needs_rtx
@pytest.mark.parametrize(("rule", "old", "new", "step"), PAIRS, ids=[pair[0] for pair in PAIRS])
def test_one_change_gives_one_finding(pytester, command, rule, old, new, step):
    files = old.save(pytester.path / "old.onnx"), new.save(pytester.path / "new.onnx")
    verdict = command("diff", *files, f"--old-build={old.flags}", "--build", new.flags)
    assert (verdict.rules(), verdict.data["bump"]) == ([rule], step)
    assert verdict.status == (step == "major")


def test_location_changed():
    """No ONNX model puts an ordinary tensor on the host, so this edits a real engine's contract."""
    old = replay.reply("relu", "load").bindings.contract
    new = replace(old, tensors=(old.tensors[0], replace(old.tensors[1], location="HOST")))
    assert [finding.rule for finding in compare(old, new)] == ["location-changed"]


def test_every_contract_rule_has_its_pair():
    tested_apart = {"location-changed", "served-contract-changed", "labels-changed"}
    assert {pair[0] for pair in PAIRS} | tested_apart == {r.id for r in GROUPS["Contract"]}


def tensor(name, shape=(2,), *ranges, mode="INPUT", **fields):
    plain = TensorContract(name, mode, "FLOAT", shape, "DEVICE", False, "LINEAR", None, ranges)
    return replace(plain, **fields)


output = functools.partial(tensor, mode="OUTPUT")


def contract(*tensors):
    return Snapshot(1, max(len(t.profiles) for t in tensors) or 1, tensors)


def batch(low, high):
    return Range((low,), (low,), (high,))


def rules(old, new):
    return [(finding.rule, finding.tensor) for finding in compare(contract(*old), contract(*new))]


def test_an_insertion_is_no_reordering():
    assert rules([tensor("a"), tensor("c")], [tensor("a"), tensor("b"), tensor("c")]) == [
        ("input-added", "b")
    ]


def test_swapped_names_of_different_shapes_are_not_hidden():
    old, new = [output("a", (2,)), output("b", (3,))], [output("b", (2,)), output("a", (3,))]
    assert {rule for rule, _ in rules(old, new)} == {"tensor-reordered", "dimension-changed"}


def test_a_rename_needs_the_same_type_and_shape():
    assert rules([tensor("a")], [tensor("b", (3,))]) == [
        ("input-removed", "a"),
        ("input-added", "b"),
    ]
    assert rules([tensor("a")], [output("a")]) == [("input-removed", "a"), ("output-added", "a")]


def test_a_rename_hides_no_other_change():
    old, new = [tensor("a", (-1,), batch(1, 8))], [tensor("b", (-1,), batch(1, 4))]
    assert rules(old, new) == [("tensor-renamed", "a"), ("profile-narrowed", "a")]


def test_an_output_that_changes_on_its_own_is_not_folded_into_an_input():
    old = [tensor("x", (1, 3)), output("y", (1, 10)), output("z", (1, 80))]
    new = [tensor("x", (8, 3)), output("y", (8, 10)), output("z", (8, 91))]
    assert rules(old, new) == [("dimension-changed", "x"), ("dimension-changed", "z")]
    assert "changed with it: y" in compare(contract(*old), contract(*new))[0].message


def test_swapped_profiles_name_the_profile_that_takes_the_shape():
    small, large = batch(1, 4), batch(5, 16)
    findings = compare(
        contract(tensor("x", (-1,), small, large)), contract(tensor("x", (-1,), large, small))
    )
    assert [finding.witness for finding in findings] == [{"x": (1,)}, {"x": (16,)}]
    assert "Profile 1 takes it" in findings[0].message
    assert "Profile 0 takes it" in findings[1].message


def test_a_shape_tensors_values_are_its_range():
    old, new = (tensor("s", (1,), batch(1, top), shape_tensor=True) for top in (8, 4))
    (finding,) = compare(contract(old), contract(new))
    assert "value 0: was 1..8, is 1..4\nA request with the values [8]" in finding.message


def test_unknown_fields_are_listed_and_never_overwrite_known_ones():
    sizes = Range((1, 2), (2, 2), (4, 2))
    known = contract(output("y", (-1, 2), sizes, format="HWC"))
    vague = contract(output("y", (-1, UNKNOWN), sizes, format="unknown"))
    assert compare(known, vague) == compare(vague, known) == []
    assert (len(unverified(known, vague)), unverified(known)) == (2, [])
    assert keep_known(known, vague) == keep_known(vague, known) == known
    assert bump([]) == "none"

    # Whether the axis is declared fixed is unknown, but its size is not.
    wider = contract(output("y", (-1, UNKNOWN), Range((1, 5), (2, 5), (4, 5)), format="HWC"))
    assert [finding.rule for finding in compare(known, wider) + compare(vague, wider)] == [
        "dimension-changed"
    ] * 2
    assert keep_known(known, wider) == wider


def test_an_addition_says_what_it_moves():
    (finding,) = compare(contract(output("y")), contract(output("z", (3,)), output("y")))
    assert "moves the binding index of y" in finding.message


def test_the_remedy_is_for_the_new_model():
    old = contract(tensor("x", (-1,), batch(1, 4), batch(5, 16)))
    new = contract(tensor("z", (-1,), batch(1, 4), batch(5, 8)))
    assert compare(old, new)[1].remedy == "Rebuild with --profile=1 --maxShapes=z:16."


def random_contract(seeded):
    count = seeded.randint(1, 2)

    def one(name):
        # For each profile and axis: min, opt and max.
        bounds = [[sorted(seeded.choices(range(1, 4), k=3)) for _ in "nc"] for _ in range(count)]
        for axis in range(2):
            if seeded.random() < 0.2:
                size = seeded.randint(1, 3)
                for profile in bounds:
                    profile[axis] = [size] * 3
        sizes = [{size for profile in bounds for size in profile[axis]} for axis in range(2)]
        shape = tuple(min(axis) if len(axis) == 1 else -1 for axis in sizes)
        ranges = [Range(*zip(*profile, strict=True)) for profile in bounds]
        return tensor(name, shape, *(ranges if -1 in shape else ()))

    return Snapshot(1, count, tuple(map(one, "ab")))


def accepted(snapshot):
    """Return every (profile, shape of a, shape of b) that works, by trying them all."""
    grid = list(itertools.product(range(1, 4), repeat=2))

    def fits(t, profile, shape):
        low, high = (
            (t.profiles[profile].min, t.profiles[profile].max) if t.profiles else (t.shape,) * 2
        )
        return all(low[axis] <= shape[axis] <= high[axis] for axis in range(2))

    return {
        (profile, *request)
        for profile in range(snapshot.profile_count)
        for request in itertools.product(
            *([s for s in grid if fits(t, profile, s)] for t in snapshot.tensors)
        )
    }


def test_verdicts_and_witnesses_agree_with_brute_force():
    seeded = random.Random(0)
    outcomes = []
    for _ in range(1500):
        old, new = random_contract(seeded), random_contract(seeded)
        if seeded.random() < 0.7 and old.profile_count == new.profile_count:  # Only b changes.
            new = replace(new, tensors=(old.tensors[0], new.tensors[1]))
        still = accepted(new)
        lost = accepted(old) - still
        errors = [finding for finding in compare(old, new) if finding.level == "error"]
        # An axis made dynamic loses no shape. It breaks callers who never set one.
        refusals = [finding for finding in errors if finding.rule != "dimension-made-dynamic"]
        assert bool(refusals) == bool(lost), (old, new)
        outcomes.append(bool(lost))
        for finding in refusals:
            if finding.witness is None:
                assert finding.rule == "profile-removed"
                continue
            for name, shape in finding.witness.items():
                place = 1 + "ab".index(name)
                worked = {r[0] for r in lost if r[place] == shape}
                assert worked - {r[0] for r in still if r[place] == shape}, (finding, old, new)
    assert min(outcomes.count(True), outcomes.count(False)) > 30
