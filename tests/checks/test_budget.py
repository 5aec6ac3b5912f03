"""The `budget` check: each planted regression, and the unchanged engine."""

import json

import pytest
from support.replay import stand_in


@pytest.fixture
def budget(repo):
    def check(model, limits, *arguments):
        repo.engine(model)
        repo.configure(f"budget = {{ {limits} }}")
        return repo.check("-k", "budget", *arguments)

    return check


def figures(verdict):
    return {figure["metric"]: figure for figure in verdict.data["measurements"]}


@pytest.mark.alone
def test_a_plan_that_grows_a_hundredfold(repo, budget):
    limits = 'file-size = "+10%", device-memory = "+25%"'
    assert budget("dense-fp16", limits).errors == ["baseline-missing"]
    (update,) = budget("dense-fp16", limits, "--trt-update").data["updates"]
    assert update["file"].startswith("trt-snapshots/baselines/m/NVIDIA-")
    assert budget("dense-fp16", limits, "--trt-update").data["updates"] == []
    verdict = budget("dense-fp16", limits)
    assert verdict.errors == []
    assert figures(verdict)["file-size"]["value"] == (repo.path / "m.engine").stat().st_size
    verdict = budget("dense-grown", limits)
    assert verdict.ids("failed") == [
        f"m.engine::budget[{n}]" for n in ("file-size", "device-memory")
    ]
    assert verdict.errors == ["budget-exceeded"] * 2
    memory = figures(verdict)
    reported, measured = (memory[f"device-memory, {n}"]["value"] for n in ("reported", "measured"))
    assert measured >= max(reported, 25 << 20)
    assert reported >= 25 << 20 or not repo.has("TensorRT-RTX")  # Older releases omit the weights.
    assert "budget-exceeded: file-size is" in budget("dense-grown", limits, "--trt-update").output


@pytest.mark.alone
def test_an_absolute_limit_needs_no_baseline_and_no_update_lifts_it(repo, budget):
    assert budget("dense-fp16", 'file-size = "1MiB", device-memory = "1GiB"').errors == []
    for arguments in ([], ["--trt-update"]):
        assert budget("dense-fp16", 'file-size = "1kB"', *arguments).errors == ["budget-exceeded"]
    assert not list(repo.path.glob("**/budget.json"))


def test_an_export_that_became_fp32(budget):
    for limit in ("50%", "+5%"):
        limits = f'precisions = {{ FP32 = "{limit}" }}'
        assert budget("dense-fp16", limits, "--trt-update").errors == []
        assert budget("dense-fp16", limits).errors == []
        assert (
            "FP32 layers is 100%"
            in budget("dense-fp32", limits).finding("budget-exceeded")["message"]
        )
    assert budget("relu", limits).errors == ["unsupported"]


@pytest.mark.alone
def test_a_slowdown_names_its_layers(repo, budget):
    limits = 'latency-p50 = "+10%"'
    assert budget("heavy", limits, "--trt-update").errors == []
    verdict = budget("heavy", limits)
    assert verdict.errors == []
    p50, p99 = (figures(verdict)[f"latency-{name}"] for name in ("p50", "p99"))
    assert 0 < p50["noise"] < p50["value"] <= p99["value"]
    assert "CUDA events around each of 1,000 enqueues" in p50["method"]
    message = budget("heavier", limits).finding("budget-exceeded")["message"]
    assert "latency-p50 of profile 0 is" in message
    assert "The layers that slowed most" in message
    timed = ("heavier", "measure memory and time")
    assert [n for (model, q), n in repo.asked.items() if (model, q.split(",")[0]) == timed] == [3]
    assert "The slowest layers" in budget("heavier", 'latency-p99 = "10us"').output
    assert budget("relu", limits).errors == ["baseline-outdated"]


def test_a_baseline_as_editors_save_it_and_a_damaged_one(repo, budget):
    limits = 'file-size = "+0%"'
    budget("static", limits, "--trt-update")
    (path,) = repo.path.glob("**/budget.json")
    text = path.read_text()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert budget("static", limits).errors == []
    for damaged in (f"<<<<<<< HEAD\n{text}", json.dumps({"format_version": 2}), "[" * 100_000):
        path.write_text(damaged)
        assert budget("static", limits, "--trt-update").errors == ["snapshot-invalid"]
        assert path.read_text() == damaged


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('budget.file-size = "5%"', 'or "+5%" for so much over the baseline'),
        ('budget.latency-p50 = "3MiB"', "models.m.budget.latency-p50: '3MiB' is not a limit"),
        ("budget.latency-p50 = []", "[] is not a limit"),
        ('budget.startup = "soon"', 'Write "2s"'),
        ('budget.startup = "0s"', "no process meets a limit of 0"),
        ('budget.host-memory = ["+0%", "0B"]', "no process meets a limit of 0"),
        ("budget.file-size = 120", "with its unit"),
        ('budget.latency = "3ms"', "Did you mean latency-p"),
        ('budget.precisions.FP23 = "1%"', "Did you mean FP32?"),
        ("sweep.sead = 1", "Did you mean seed?"),
        ("sweep = 0", "sweep"),
        ('precision = "fp16"', "Did you mean FP16?"),
        ("outputs.y.cosine = 99", "cosine"),
        ("outputs.y.absolute = nan", "absolute"),
    ],
)
def test_wrong_settings(pytester, gate, settings, words):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")
    verdict = gate("--trt-engine=m.engine")
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert words in verdict.output


def test_only_an_absolute_file_size_does_without_a_gpu(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    limits = 'file-size = "100B", latency-p50 = "1s"'
    (pytester.path / "pytest-trt.toml").write_text(f"models.m.budget = {{ {limits} }}")
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional", "-k", "budget")
    assert verdict.errors == ["budget-exceeded"]
    assert "m.engine::budget[latency]" in verdict.gaps


def test_the_inspector_covers_every_profile_of_a_dynamic_engine(repo):
    repo.require("full TensorRT")
    repo.engine("detailed-profiles")
    repo.configure('budget.precisions = { FP32 = "100%" }')
    (figure,) = repo.check("-k", "budget").data["measurements"]
    assert (figure["value"], "(2 FP32)" in figure["method"]) == (100, True)


@pytest.mark.alone
def test_throughput(repo):
    repo.engine("heavy")
    repo.configure('serving.contexts = 2\nbudget.throughput = ["1/s", "-15%"]')
    assert repo.check("--trt-update", "-k", "budget").errors == []
    (baseline,) = repo.path.glob("trt-snapshots/baselines/m/*/budget.json")
    assert json.loads(baseline.read_text())["throughput"][0]["contexts"] == 2
    assert repo.check("-k", "budget").errors == []
    repo.engine("heavier")
    assert "under its limit" in repo.check("-k", "budget").finding("budget-exceeded")["message"]
