"""Pipelines under pytest: their items, the chain, `trt_engines`, and Triton's ensembles."""

import pytest
from support.contracts import same, saved
from support.faulty_models import MODELS
from support.replay import stand_in

MODELS_AB = 'models.a.engine = "a.engine"\nmodels.b.engine = "b.engine"\n'
LINKS, CHAIN = "pipelines.p::links", "pipelines.p::chain"
WAIVER = '[[waivers]]\nmodel = "p"\nrule = "link-broken"\nreason = "known"\nexpires = 2099-01-01\n'


def configure(folder, pipeline='links = ["a:y -> b:x"]', models=MODELS_AB):
    (folder / "pytest-trt.toml").write_text(f"{models}[pipelines.p]\n{pipeline}\n")


@pytest.fixture
def pair(pytester):
    """Write two recorded engines, and the pipeline from a to b."""

    def write(a="relu", b="relu", **settings):
        stand_in(pytester.path / "a.engine", a), stand_in(pytester.path / "b.engine", b)
        configure(pytester.path, **settings)

    return write


def run_chain(repo, gate, a, b, links='"a:y -> b:x"'):
    repo.engine(a, "a.engine"), repo.engine(b, "b.engine")
    # The recordings hold generated inputs on one kind of kernel.
    kernels = "".join(f'models.{name}.kernels = "generic"\n' for name in "ab")
    configure(repo.path, f"links = [{links}]", MODELS_AB + kernels * repo.has("TensorRT-RTX"))
    return gate("--trt", "-k", "pipelines")


def test_a_chain_runs(repo, gate):
    verdict = run_chain(repo, gate, "relu", "relu", '"a:y -> b:x", "b:y -> b:x"')
    assert verdict.ids("passed") == [LINKS, CHAIN]
    runs = sum(n for (_, asked), n in repo.asked.items() if asked.startswith("execute"))
    assert runs == 2 * (1 + 3)


def test_a_chain_runs_each_version_of_a_model(repo, gate):
    repo.engine("relu", "a.engine"), repo.engine("relu", "b1.engine")
    (repo.path / "b2.engine").write_bytes(b"")
    kernels = "".join(f'models.{name}.kernels = "generic"\n' for name in "ab")
    configure(repo.path, models=kernels * repo.has("TensorRT-RTX"))
    options = "--trt-engine=a.engine", "--trt-engine=b=b?.engine", "-k", "pipelines and chain"
    assert gate(*options).errors == ["file-empty"]
    repo.engine("relu", "b2.engine")
    verdict = gate(*options)
    assert verdict.ids("passed") == [CHAIN]
    assert verdict.data["checks"][-1]["note"] == "ran a, b, from the min and the opt shapes"


def test_a_chain_finds_what_only_real_values_show(repo, gate):
    """The second model takes the root of its input, and the first gives negative values."""
    verdict = run_chain(repo, gate, "logits", "root", '"a:scores -> b:x"')
    assert (verdict.ids("failed"), verdict.errors) == ([CHAIN], ["output-not-finite"])
    assert "The pipeline supplied x." in verdict.output


def test_a_chain_grows_a_cache_and_its_mask(repo, gate):
    verdict = run_chain(repo, gate, "relu", "decoder", '"b:y -> b:past"')
    assert verdict.ids("passed") == [LINKS, CHAIN]
    assert "9 steps of b fit" in verdict.output


def test_a_broken_link_is_reported_once(pair, gate):
    pair("many")
    verdict = gate("--trt", "--trt-update", "--trt-report=r.html", "--trt-report=r.md", replay=True)
    assert (verdict.errors, verdict.ids("failed")) == (["link-broken"], [LINKS])
    finding = verdict.finding("link-broken")
    assert (finding["model"], finding["witness"]) == ("p", {"x": [40, 3]})
    assert verdict.gaps[CHAIN] == f"link-broken, reported by {LINKS}"


def test_under_xdist(pair, gate):
    pair("many")
    verdict = gate("--trt", "--trt-update", "-n", "2", replay=True, isolated=True)
    assert (verdict.errors, verdict.ids("failed")) == (["link-broken"], [LINKS])


def test_a_model_that_does_not_load_is_blamed_itself(pytester, pair, gate):
    pair()
    (pytester.path / "b.engine").write_bytes(b"")
    verdict = gate("--trt", "--trt-update", replay=True)
    assert (verdict.ids("failed"), verdict.outcomes[LINKS]) == (["b.engine::file"], "skipped")
    finding = gate("--trt", "-k", "links", replay=True).finding("file-empty")
    assert (finding["model"], finding["level"]) == ("b", "error")


def test_one_model_is_judged_against_the_others_snapshot(pytester, pair, gate):
    pair("many")
    assert gate("--trt-model=a", "--trt-update", replay=True).errors == ["snapshot-missing"]
    saved(same("1..4 3"), pytester.path / "trt-snapshots/b.json")
    assert gate("--trt-engine=a.engine", replay=True).errors == ["link-broken"]
    saved(same("1..64 3"), pytester.path / "trt-snapshots/b.json")
    verdict = gate("--trt-engine=a.engine", replay=True)
    assert (verdict.status, list(verdict.gaps)) == (0, [LINKS, CHAIN])
    stand_in(pytester.path / "c.engine", "relu")
    assert LINKS not in gate("--trt-engine=c.engine", replay=True).outcomes


def test_with_no_gpu_the_snapshots_are_judged(pytester, pair, gate):
    pair()
    for name, sizes in (("a", "1..8 3"), ("b", "1..4 3")):
        saved(same(sizes), pytester.path / f"trt-snapshots/{name}.json")
    assert gate("--trt", "--trt-gpu=optional").errors == ["link-broken"]
    assert gate("--trt", "-k", "links").errors == ["gpu-missing"]


def test_with_no_gpu_onnx_models_are_judged(pytester, gate):
    models = ""
    for name, model in (("a", "many"), ("b", "relu")):
        MODELS[model].save(pytester.path / f"{name}.onnx")
        models += f'models.{name} = {{onnx = "{name}.onnx", build = "{MODELS[model].flags}"}}\n'
    configure(pytester.path, models=models)
    assert gate("--trt", "--trt-update", "--trt-gpu=optional").errors == ["link-broken"]


def test_a_waiver_for_one_break_does_not_cover_another(pair, gate):
    waiver = f'{WAIVER}change = "a:y -> b:x: [40, 3] for 1..4"'
    for a, errors in (("many", []), ("two-profiles", ["link-broken"])):
        pair(a, pipeline=f'links = ["a:y -> b:x"]\n{waiver}')
        assert gate("--trt", "-k", "links", replay=True).errors == errors


def test_a_monorepo_has_a_pipeline_and_engines_for_each_project(pytester, gate):
    for project in ("one", "two"):
        folder = pytester.mkdir(project)
        stand_in(folder / "a.engine", "many"), stand_in(folder / "b.engine", "relu")
        configure(folder)
    verdict = gate("--trt", "-k", "links", replay=True)
    assert [finding["model"] for finding in verdict.data["findings"]] == ["one/p", "two/p"]
    (pytester.path / "two/test_it.py").write_text("def test_it(trt_engines): trt_engines['a']")
    assert "two/a: gpu-missing" in gate("--trt", "-k", "test_it").output


def test_a_waiver(pair, gate):
    pair("many", pipeline=f'links = ["a:y -> b:x"]\n{WAIVER}')
    verdict = gate("--trt", "--trt-update", replay=True)
    assert (verdict.status, verdict.rules("warning")) == (0, [])
    pair(pipeline=f'links = ["a:y -> b:x"]\n{WAIVER}')
    assert gate("--trt", "--trt-update", "-k", "not chain", replay=True).rules() == [
        "waiver-unused"
    ]


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [
        ('links = ["a:y => b:x"]', "is not of the form"),
        ('links = ["a.y -> b.x"]', "is not of the form"),
        ('links = ["a:y* -> b:x"]', "needs one * in both"),
        ('links = ["A:y -> b:x"]', "A is no model. Did you mean a?"),
        ('links = ["a:y -> b:x"]\nsteps = 3', "needs a link from a model to itself"),
        ("links = []", "pipelines.p.links"),
        ('link = ["a:y -> b:x"]', "Did you mean links?"),
    ],
)
def test_a_wrong_setting(pair, gate, pipeline, words):
    pair(pipeline=pipeline)
    verdict = gate("--trt")
    assert (verdict.status, words in verdict.output) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.parametrize(
    ("now", "changes"),
    [
        ('links = ["b:y->b:x", "a:y->b:x", "a:y->a:x"]\nsteps = 9', []),
        ('links = ["b:y -> b:x"]\nsteps = 8', ["links: 'a:y -> b:x' -> none"]),
        ('links = ["a:y -> b:x", "b:y -> b:x"]', ["steps: 8 -> none"]),
    ],
)
def test_a_pipeline_that_asks_for_less(pair, gate, git, now, changes):
    pair(pipeline='links = ["a:y -> b:x", "b:y -> b:x"]\nsteps = 8')
    gate("--trt", "--trt-update", "-k", "contract", replay=True)
    git("init", "-b", "main"), git.commit()
    pair(pipeline=now)
    verdict = gate("--trt", "--trt-against=main", "-k", "not chain", replay=True)
    assert [finding["change"] for finding in verdict.data["findings"]] == changes


def ensemble(folder, a, b, dims="-1", sent="-1", profiles='"0"'):
    """Write a repository in which a feeds b, and return the arguments that check a."""
    io = 'max_batch_size: 4 input {{ name: "x" data_type: TYPE_FP32 dims: {} }}'
    io += ' output {{ name: "y" data_type: TYPE_FP32 dims: {} }}'
    step = '{{ model_name: "{}" model_version: -1 input_map {{ key: "x" value: "{}" }}'
    step += ' output_map {{ key: "y" value: "{}" }} }}'
    steps = f"{step.format('a', 'x', 'between')}, {step.format('b', 'between', 'y')}"
    configs = dict.fromkeys("ab", f'platform: "tensorrt_plan" {io.format(dims, dims)}')
    configs["b"] += f" instance_group {{ profile: [{profiles}] }}"
    configs["e"] = (
        f'platform: "ensemble" {io.format(sent, -1)} ensemble_scheduling {{step [{steps}]}}'
    )
    for name, text in configs.items():
        (folder / "r" / name).mkdir(parents=True)
        (folder / "r" / name / "config.pbtxt").write_text(text)
    for name, sizes in (("a", a), ("b", b)):
        saved(same(sizes), folder / f"trt-snapshots/{name}.json")
    return "triton", "check", "r/a/config.pbtxt", "trt-snapshots/a.json"


@pytest.mark.parametrize(
    ("a", "b", "configs", "errors", "gaps"),
    [
        ("1..4 1..64", "1..4 1..64", {}, [], 0),
        ("1..8 1..64", "1..4 1..64", {}, [], 0),
        ("1..4 1..64", "1..4 1..32", {}, ["link-broken"], 0),
        ("1..4 1..64", "1..4 1..32", {"dims": "16"}, [], 0),
        ("1..4 1..64", "1..4 1..32", {"sent": "16"}, [], 1),
        ("1..4 1..32 | 1..4 33..64", "1..4 1..32", {}, [], 0),
        ("1..4 1..64", "1..4 1..32 | 1 1..64", {"profiles": '"0", "1"'}, ["link-broken"], 0),
    ],
)
def test_an_ensemble_that_triton_loads(pytester, command, a, b, configs, errors, gaps):
    verdict = command(*ensemble(pytester.path, a, b, **configs))
    assert (verdict.errors, len(verdict.data["not_verified"])) == (errors, gaps)
    for finding in (finding for finding in verdict.data["findings"] if finding["level"] == "error"):
        assert (finding["file"], finding["witness"]) == ("r/e/config.pbtxt", {"x": [4, 64]})


ASKS = """
import numpy as np

def test_it(trt_engines):
    assert (len(trt_engines), "a" in trt_engines, "c" in trt_engines) == (2, True, False)
    first, second = (trt_engines[name].create_context() for name in {!r})
    assert trt_engines["a"] is first.engine
    assert second.run(x=first.run(x=np.ones((2, 3), "f"))["y"])["scores"].max() == -1
"""


@pytest.mark.gpu
@pytest.mark.builder
def test_trt_engines(pytester, gate):
    MODELS["relu"].build(pytester.path / "a.engine")
    MODELS["logits"].build(pytester.path / "b.engine")
    pytester.makepyfile(ASKS.format("ab"))
    assert "1 passed" in gate("--trt-engine=.", "-k", "test_it", isolated=True).output


@pytest.mark.parametrize(
    ("names", "options", "words"),
    [
        ("ab", ["--trt", "--trt-gpu=optional"], "1 skipped"),
        ("ab", ["--trt"], "a: gpu-missing (error)"),
        ("cb", ["--trt"], "trt_engines names c, which is not a model."),
        ("ab", ["--trt-engine=a=*.engine"], "Ask trt_engines for one: a.engine, b.engine."),
    ],
)
def test_trt_engines_with_no_engine_to_give(pytester, pair, gate, names, options, words):
    pair()
    pytester.makepyfile(ASKS.format(names))
    assert words in gate(*options, "-k", "test_it").output


def test_trt_engines_in_a_run_with_no_option(pytester):
    pytester.makepyfile(ASKS.format("ab"))
    pytester.runpytest().assert_outcomes(skipped=1)
