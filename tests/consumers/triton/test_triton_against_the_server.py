"""`triton check` and `triton generate` against the real server, which `make triton` installs."""

import contextlib
import random
from collections import Counter

import pytest
from support import triton_server
from support.contracts import random_engine, same, saved
from support.triton_agreement import FALSE_GREEN, FALSE_RED, check, compare
from support.triton_edits import ENSEMBLE, IO, ORDERED, OUTER, PLAN, QUEUES, WARM, write

from pytest_trt.consumers.triton.generate import generate, render
from pytest_trt.consumers.triton.parse import parse


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not triton_server.INSTALLED.exists():
        pytest.skip("needs the Triton server; run make triton")
    root = tmp_path_factory.mktemp("triton") / "models"
    with contextlib.closing(triton_server.Server(root)) as running:
        yield running


PYTHON = f'backend: "python" {IO}'
ZEROS = WARM % "zero_data: true"
LABELLED = PLAN.replace('"y"', '"y" label_filename: "%s"')
TAGGED = PLAN + 'metric_tags { key: "%s" value: "%s" }'
DECOUPLED = "model_transaction_policy { decoupled: true }"
STATE = """sequence_batching { state { input_name: "h" output_name: "g" data_type: TYPE_FP32
  dims: 4 initial_state { name: "i" data_type: TYPE_FP32 dims: 4 data_file: "data" } } }"""
CYCLE = (
    ENSEMBLE.replace('"x" value: "t"', '"x" value: "z"')
    .replace('"y" value: "t"', '"y" value: "w"')
    .replace(
        "ensemble_scheduling",
        'output { name: "w" data_type: TYPE_FP32 dims: 3 } ensemble_scheduling',
    )
)


def alone(text):
    return {"m": text}


def pipeline(**changed):
    return {"m": PLAN, "side": PLAN, "pre": PYTHON, "all": ENSEMBLE, "outer": OUTER} | changed


def rewired(old, new):
    return pipeline(all=ENSEMBLE.replace(old, new, 1))


# fmt: off
# The configs, and a part of our error. With none, the server loads them.
CASES = {
    "plain": (alone(PLAN), None),
    "byte-order mark": (alone(f"\ufeff{PLAN}"), "byte-order mark"),
    "unknown field": (alone(PLAN + "later: 1"), "no field later"),
    "number as a field": (alone(PLAN + "1.0: 1"), "cannot parse"),
    "unknown escape": (alone(TAGGED % ("k", r"C:\data")), r"the escape '\d'"),
    "known escapes": (alone(TAGGED % ("k", r"\? \xff \400 \u00e9 \\d")), None),
    "escaped name": (alone(PLAN.replace('"x"', r'"\170"')), None),
    "plus sign": (alone(PLAN.replace(": 8", ": +8")), "+8 as a number"),
    "underscore": (alone(PLAN.replace(": 8", ": 0_8")), "0_8 as a number"),
    "loose minus": (alone(PLAN + "instance_group { count: - 1 }"), None),
    "control character": (alone(PLAN + "\x1c"), "outside quotes"),
    "metric tag": (alone(TAGGED % ("my.team", "a")), "crashes the server"),
    "reserved metric tag": (alone(TAGGED % ("_team", "a")), "crashes the server"),
    "no agent": (alone(PLAN + "model_repository_agents {}"), "crashes the server"),
    "labels": (alone(LABELLED % "labels.txt"), None),
    "no labels": (alone(LABELLED % "names.txt"), "names.txt, which is not there"),
    "warm-up": (alone(PLAN + ZEROS), None),
    "skipped warm-up": (alone(PLAN + 'model_warmup { name: "w" }'), None),
    "empty warm-up": (alone(PLAN + "model_warmup { batch_size: 1 }"), "lacks input x"),
    "warm-up data": (alone(PLAN + WARM % ""), "has no data"),
    "warm-up type": (alone(PLAN + ZEROS.replace("FP32", "FP16")), "is TYPE_FP16"),
    "warm-up dims": (alone(PLAN + ZEROS.replace("dims: 3", "dims: [1, 3]")), "has dims [1, 3]"),
    "open warm-up": (alone(PLAN + ZEROS.replace("dims: 3", "dims: -1")), "needs fixed ones"),
    "warm-up file": (alone(PLAN + WARM % 'input_data_file: "x"'), "warmup/x, which is not there"),
    "queues": (alone(PLAN + QUEUES), None),
    "default priority": (alone(PLAN + "dynamic_batching { priority_levels: 2 }"), "levels are"),
    "queue's level": (alone(PLAN + QUEUES.replace("key: 1", "key: 3")), "for level 3"),
    "ordered levels": (alone(PLAN + QUEUES.replace("{", "{ preserve_ordering: true", 1)), "allows"),
    "ordered delay": (alone(PLAN + ORDERED.replace(": 9", ": 9 timeout_action: DELAY")), "DELAY"),
    "slots": (alone(PLAN + "sequence_batching { direct { minimum_slot_utilization: 2 } }"), "is 2"),
    "cached sequence": (alone(PLAN + "sequence_batching {} response_cache { enable: 1 }"), "cache"),
    "cached streams": (alone(PLAN + DECOUPLED + "response_cache { enable: true }"), "decoupled"),
    "nameless control": (alone(PLAN + "sequence_batching { control_input {} }"), "has no name"),
    "one passive group": (alone(PLAN + "instance_group [{ passive: true }, {}]"), None),
    "no version": (alone(PLAN + "version_policy { latest {} }"), "selects none"),
    "ensembles": (pipeline(), None),
    "member's field": (pipeline(pre=PYTHON + "later: 1"), "no field later"),
    "member's mark": (pipeline(pre=f"\ufeff{PYTHON}"), "byte-order mark"),
    "member's name": (pipeline(pre=PYTHON + 'name: "other"'), "is called other"),
    "member's dims": (pipeline(pre=PYTHON.replace("dims: 3", "dims: 0")), "nor positive"),
    "member's state": (pipeline(pre=PYTHON + STATE), "has 12 bytes"),
    "member's profile": (pipeline(pre=PYTHON + 'instance_group { profile: "0" }'), "profiles"),
    "member's repeat": (pipeline(pre=PYTHON + IO.splitlines()[2]), "more than once"),
    "two streams": (pipeline(side=PLAN + DECOUPLED), "one decoupled model"),
    "one stream": (pipeline(pre=PYTHON + DECOUPLED), None),
    "ensemble's field": (pipeline(all=ENSEMBLE + "later: 1"), "no field later"),
    "ensemble's backend": (pipeline(all=ENSEMBLE + 'backend: "python"'), "cannot have backend"),
    "ensemble's file": (pipeline(all=ENSEMBLE + 'default_model_filename: "model.py"'), "selects"),
    "optimization": (pipeline(all=ENSEMBLE + "optimization {}"), "cannot have optimization"),
    "ensemble's warm-up": (pipeline(all=ENSEMBLE + ZEROS), "cannot have model_warmup"),
    "no steps": (pipeline(all=f'platform: "ensemble" {IO}'), "has no step"),
    "misspelt steps": (pipeline(all=ENSEMBLE.replace("ensemble", "ensembl")), "no field ensembl_"),
    "no dims": (rewired("dims: -1", ""), "has no dims"),
    "unused input": (pipeline(all=ENSEMBLE + IO.splitlines()[1].replace("x", "w")), "reads w"),
    "absent member": (rewired("@pre", "@absent"), "not in this repository"),
    "another step's key": (rewired('key: "y"', 'key: "w"'), "has no output w"),
    "cycle": (pipeline(all=CYCLE), "form a cycle"),
    "runs itself": (rewired("@pre", "@outer"), "runs itself"),
    "outer type": (pipeline(outer=OUTER.replace("FP32", "FP16", 1)), "x is TYPE_FP16"),
}
# fmt: on


def lay_out(root, case):
    """Return the models' names, which no other case has."""
    prefix = f"n{list(CASES).index(case)}-"
    for name, text in CASES[case][0].items():
        write(root / f"{prefix}{name}", text.replace("@", prefix))
    return [f"{prefix}{name}" for name in CASES[case][0]]


@pytest.mark.parametrize("case", CASES)
def test_our_verdict(tmp_path, case):
    model, *_ = lay_out(tmp_path / "models", case)
    snapshot = saved(same("1..8 3"), tmp_path / f"{model}.json")
    saved(same("1..8 3"), tmp_path / f"{model.removesuffix('m')}side.json")
    errors, gaps = check(tmp_path / "models" / model, snapshot)
    said = CASES[case][1]
    assert said in "\n".join(errors) if said else (errors, gaps) == ([], [])


@pytest.mark.parametrize("case", CASES)
def test_the_servers_verdict(server, case):
    with contextlib.ExitStack() as stack:
        stack.callback(server.clear)
        if CASES[case][1]:
            stack.enter_context(pytest.raises(triton_server.RefusedError))
        names = lay_out(server.repository, case)
        assert [config["name"] for config in server.load(*names)] == names


@pytest.mark.parametrize("file", ["v1/model.plan", "v1/.gitkeep", "latest/model.plan"])
def test_a_version_folder_that_is_no_number(tmp_path, file):
    (tmp_path / "m" / file).parent.mkdir(parents=True)
    (tmp_path / "m" / file).touch()
    (tmp_path / "m/config.pbtxt").write_text(PLAN)
    (error,), _ = check(tmp_path / "m", saved(same("1..8 3"), tmp_path / "m.json"))
    assert "has to be a number" in error


def test_we_agree_on_edited_repositories(server):
    cases = [compare(server, 0, number) for number in range(300)]
    wrong = [case.details for case in cases if case.outcome in (FALSE_GREEN, FALSE_RED)]
    assert not wrong, "\n".join(wrong)
    outcomes = Counter(case.outcome for case in cases)
    assert min(outcomes["both accept"], outcomes["both refuse"]) > 60


def test_the_server_loads_what_is_generated_and_reads_it_as_we_do(server):
    seeded = random.Random(0)
    made = (generate(random_engine(seeded)[0]) for _ in range(300))
    texts = [render(document.config) for document in made if not isinstance(document, list)]
    assert len(texts) > 200
    for number, text in enumerate(texts):
        write(server.repository / f"generated{number}", text)
        (theirs,), ours = server.load(f"generated{number}"), parse(text, "generated").config
        server.clear()
        assert [
            (entry["name"], tuple(entry["dims"])) for entry in theirs["input"] + theirs["output"]
        ] == [(entry.name, entry.dims) for entry in ours.input + ours.output]
