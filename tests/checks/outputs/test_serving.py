"""Serving modes on a GPU: each with a healthy engine, and with a fault."""

import json

import onnx
import pytest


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


def test_throughput(repo):
    repo.engine("heavy")
    repo.configure('serving.contexts = 2\nbudget.throughput = ["1/s", "-15%"]')
    assert repo.check("--trt-update", "-k", "budget").errors == []
    (baseline,) = repo.path.glob("trt-snapshots/baselines/m/*/budget.json")
    assert json.loads(baseline.read_text())["throughput"][0]["contexts"] == 2
    assert repo.check("-k", "budget").errors == []
    repo.engine("heavier")
    assert "under its limit" in repo.check("-k", "budget").finding("budget-exceeded")["message"]
