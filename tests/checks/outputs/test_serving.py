"""The `serving` check: its settings, and each mode with a healthy engine and with a fault."""

import onnx
import pytest
from support.contracts import engine, output, saved, tensor
from support.replay import stand_in

from pytest_trt.consumers.triton.parse import read
from pytest_trt.facts.costs import Limit, parse_share


def serve(repo, model, serving, *options):
    repo.engine(model)
    repo.configure(f"serving = {{ {serving} }}")
    return repo.check(*options)


def item(verdict, name):
    return next(c for c in verdict.data["checks"] if c["id"] == f"m.engine::{name}")


@pytest.mark.parametrize("model", ["pair", "two-profiles", "shape-tensor"])
def test_a_graph_and_contexts_give_the_plain_answers(repo, model):
    verdict = serve(repo, model, "cuda-graph = true, contexts = 3")
    assert verdict.errors == []
    assert item(verdict, "serving[cuda-graph]")["outcome"] == "passed"
    assert item(verdict, "serving[contexts]")["note"].startswith("the same answers with 3 contexts")
    assert ("profile-not-shared" in verdict.rules()) == repo.has("TensorRT 8")
    figures = verdict.data["measurements"]
    assert figures
    assert all(figure["metric"].startswith("device-memory, 3 contexts") for figure in figures)


@pytest.mark.parametrize(
    ("model", "serving", "rule", "words"),
    [
        ("nonzero", "cuda-graph = true", "graph-capture-failed", "The data decides the size of y"),
        ("waits", "cuda-graph = true", "graph-capture-failed", "In the mode cuda-graph"),
        ("escapes-the-graph", "cuda-graph = true", "serving-mismatch", "from a CUDA graph"),
        ("shares-an-input", "contexts = 2", "serving-mismatch", "beside other contexts"),
        ("static", 'refit = "ref.onnx"', "refit-failed", "The plan is not refittable"),
    ],
)
def test_a_fault_that_a_plain_run_does_not_show(repo, model, serving, rule, words):
    repo.onnx("static")
    verdict = serve(repo, model, serving)
    assert (verdict.errors, words in verdict.output) == ([rule], True)
    assert rule == "refit-failed" or item(verdict, "run[profile0-opt]")["outcome"] == "passed"


def test_tritons_instance_count(repo):
    repo.engine("relu")
    (repo.path / "config.pbtxt").write_text("instance_group [{ count: 2 }, { count: 1 }]")
    repo.configure('triton = "config.pbtxt"\nserving.contexts = true')
    assert "with 3 contexts" in item(repo.check("-k", "serving"), "serving[contexts]")["note"]


@pytest.mark.parametrize("model", ["refittable", "weightless"])
def test_a_refitted_engine_has_the_new_weights_in_every_check(repo, model):
    repo.onnx("retrained", "new.onnx")
    assert serve(repo, model, 'refit = "new.onnx"').errors == []
    repo.onnx(model)
    repo.configure('serving.refit = "new.onnx"\nreference = "ref.onnx"')
    assert repo.check().ids("failed") == ["m.engine::reference"]


def test_a_misnamed_weight_is_named(repo):
    model = onnx.load(path := repo.onnx("retrained", "new.onnx"))
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "w2"
    model.doc_string = "misnamed"
    onnx.save(model, path)
    verdict = serve(repo, "refittable", 'refit = "new.onnx"')
    assert verdict.errors == ["refit-failed"]
    assert "w is missing. Is it w2, which the plan does not have?" in verdict.output


def test_weight_streaming(repo):
    rule = "unsupported" if repo.has("TensorRT 8") else "weights-not-streamed"
    assert serve(repo, "detailed", 'weight-streaming = "50%"').errors == [rule]
    verdict = serve(repo, "streamable", 'weight-streaming = "1KiB"')
    assert verdict.errors == []
    assert "with 1 KiB of" in item(verdict, "serving[weight-streaming]")["note"]


@pytest.mark.parametrize(
    ("text", "limit"),
    [(" 50 % ", Limit(50, True)), ("0%", Limit(0, True)), ("2kib", Limit(2048, False))],
)
def test_a_budget_for_weights(text, limit):
    assert parse_share(text) == limit


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('budget.throughput = "+5%"', 'Write "500/s" (with /s), or "-5%" for so much under'),
        ('budget.latency-p50 = "-5%"', 'or "+5%" for so much over'),
        ('serving.weight-streaming = "150%"', "is neither a share"),
        ('serving.weight-streaming = "+5%"', "is neither a share"),
        ('serving.weight-streaming = ""', "is neither a share"),
        ("serving.contexts = 0", "serving.contexts"),
        ("serving.cuda_graph = true", "Did you mean cuda-graph?"),
    ],
)
def test_a_wrong_setting(pytester, gate, setting, words):
    (pytester.path / "pytest-trt.toml").write_text(f'[models.m]\nengine = "m.engine"\n{setting}')
    verdict = gate("--trt")
    assert (verdict.status, words in verdict.output) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.parametrize(
    ("setting", "rows", "errors"),
    [
        ('cuda-graph = true, contexts = 2, weight-streaming = "5%"', "2", []),
        ("cuda-graph = true", "-1", ["graph-capture-failed"]),
        ("contexts = true", "2", ["usage-error"]),
        ('refit = "gone.onnx"', "2", ["refit-failed"]),
    ],
)
def test_with_no_gpu(pytester, gate, setting, rows, errors):
    stand_in(pytester.path / "m.engine", "relu")
    saved(engine(tensor("x", "2"), output("y", rows)), pytester.path / "trt-snapshots/m.json")
    (pytester.path / "pytest-trt.toml").write_text(f"models.m.serving = {{ {setting} }}")
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional")
    assert verdict.errors == errors
    assert not any("serving" in id for id in verdict.ids("passed"))


@pytest.mark.parametrize(
    ("groups", "count"),
    [
        ("", 1),
        ("{ count: 3 }", 3),
        ("{ count: 2 }, { kind: KIND_GPU }, { count: 5 passive: true }", 3),
        ("{ count: 2 gpus: 0 }, { count: 3 gpus: 1 }, { count: 1 }", 4),
    ],
)
def test_tritons_instances_on_one_gpu(tmp_path, groups, count):
    (tmp_path / "config.pbtxt").write_text(f"instance_group [{groups}]")
    assert read(tmp_path / "config.pbtxt", "").config.instances_on_a_gpu == count
