"""Pipelines under pytest: their items, settings and waivers."""

import pytest
from support.contracts import same, saved
from support.faulty_models import MODELS
from support.pipelines import CHAIN, LINKS, configure
from support.replay import stand_in

WAIVER = '[[waivers]]\nmodel = "p"\nrule = "link-broken"\nreason = "known"\nexpires = 2099-01-01\n'


def test_a_broken_link_is_reported_once(engine_pair, gate):
    engine_pair("many")
    verdict = gate("--trt", "--trt-update", "--trt-report=r.html", "--trt-report=r.md", replay=True)
    assert (verdict.errors, verdict.ids("failed")) == (["link-broken"], [LINKS])
    finding = verdict.finding("link-broken")
    assert (finding["model"], finding["witness"]) == ("p", {"x": [40, 3]})
    assert verdict.gaps[CHAIN] == f"link-broken, reported by {LINKS}"


def test_under_xdist(engine_pair, gate):
    engine_pair("many")
    verdict = gate("--trt", "--trt-update", "-n", "2", replay=True, isolated=True)
    assert (verdict.errors, verdict.ids("failed")) == (["link-broken"], [LINKS])


def test_a_model_that_does_not_load_is_blamed_itself(pytester, engine_pair, gate):
    engine_pair()
    (pytester.path / "b.engine").write_bytes(b"")
    verdict = gate("--trt", "--trt-update", replay=True)
    assert (verdict.ids("failed"), verdict.outcomes[LINKS]) == (["b.engine::file"], "skipped")
    finding = gate("--trt", "-k", "links", replay=True).finding("file-empty")
    assert (finding["model"], finding["level"]) == ("b", "error")


def test_one_model_is_judged_against_the_others_snapshot(pytester, engine_pair, gate):
    engine_pair("many")
    assert gate("--trt-model=a", "--trt-update", replay=True).errors == ["snapshot-missing"]
    saved(same("1..4 3"), pytester.path / "trt-snapshots/b.json")
    assert gate("--trt-engine=a.engine", replay=True).errors == ["link-broken"]
    saved(same("1..64 3"), pytester.path / "trt-snapshots/b.json")
    verdict = gate("--trt-engine=a.engine", replay=True)
    assert (verdict.status, list(verdict.gaps)) == (0, [LINKS, CHAIN])
    stand_in(pytester.path / "c.engine", "relu")
    assert LINKS not in gate("--trt-engine=c.engine", replay=True).outcomes


def test_a_model_that_no_setting_selects_is_an_error(pytester, engine_pair, gate):
    engine_pair(models='models.a.engine = "a.engine"\n')
    saved(same("1..4 3"), pytester.path / "trt-snapshots/b.json")
    verdict = gate("--trt", "-k", "links", replay=True)
    assert verdict.errors == ["pipeline-unverified"]
    assert "Give b an `engine`" in verdict.finding("pipeline-unverified")["remedy"]
    assert gate("--trt-model=a", "-k", "links", replay=True).errors == []


def test_with_no_gpu_the_snapshots_are_judged(pytester, engine_pair, gate):
    engine_pair()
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


def test_a_waiver_for_one_break_does_not_cover_another(engine_pair, gate):
    waiver = f'{WAIVER}change = "a:y -> b:x: [40, 3] for 1..4"'
    for a, errors in (("many", []), ("two-profiles", ["link-broken"])):
        engine_pair(a, pipeline=f'links = ["a:y -> b:x"]\n{waiver}')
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


def test_a_waiver(engine_pair, gate):
    engine_pair("many", pipeline=f'links = ["a:y -> b:x"]\n{WAIVER}')
    verdict = gate("--trt", "--trt-update", replay=True)
    assert (verdict.status, verdict.rules("warning")) == (0, [])
    engine_pair(pipeline=f'links = ["a:y -> b:x"]\n{WAIVER}')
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
def test_a_wrong_setting(engine_pair, gate, pipeline, words):
    engine_pair(pipeline=pipeline)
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
def test_a_pipeline_that_asks_for_less(engine_pair, gate, git, now, changes):
    engine_pair(pipeline='links = ["a:y -> b:x", "b:y -> b:x"]\nsteps = 8')
    gate("--trt", "--trt-update", "-k", "contract", replay=True)
    git("init", "-b", "main"), git.commit()
    engine_pair(pipeline=now)
    verdict = gate("--trt", "--trt-against=main", "-k", "not chain", replay=True)
    assert [finding["change"] for finding in verdict.data["findings"]] == changes
