"""A list of targets, from the settings to the merged report."""

import json

import pytest
from support.commands import TRTEXEC, builder
from support.faulty_models import MODELS
from support.plans import plan_bytes
from support.replay import requests, stand_in
from support.zoo import Spec

from pytest_trt.selection.choice import select
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project
from pytest_trt.worker import protocol

LOWERED = 'rules.target-unverified = "warning"\n'
CONTRACTS = ("--trt", "--trt-gpu=optional", "-k", "contract or removed")


def indices(size=4):
    return Spec(f"(int64[2,{size}] x) => (int64[2,{size}] y) {{ y = Neg(x) }}", opset=17)


def listed(*versions):
    return f"target = [{', '.join(f'{{ tensorrt = {json.dumps(v)} }}' for v in versions)}]"


@pytest.fixture
def configure(pytester):
    def write(*versions, file='onnx = "m.onnx"\nbuild = "--fp16"', before=""):
        text = f"{before}[models.m]\n{file}\n{listed(*versions)}"
        (pytester.path / "pytest-trt.toml").write_text(text)

    return write


def stored(pytester):
    """Return the first tensor's type in each snapshot."""
    files = sorted(pytester.path.glob("trt-snapshots/*.json"))
    return {path.name: json.loads(path.read_text())["tensors"][0]["dtype"] for path in files}


def selected(pytester):
    options = Options(configured=True, gpu_optional=True)
    return select(Projects(load_project(pytester.path)), options)


@pytest.mark.parametrize(
    ("versions", "ids"),
    [
        (["10.3"], ["m.onnx"]),
        (["10.3", "8.5"], ["m.onnx@trt8.5", "m.onnx@trt10.3"]),
        (["8.5", "10.3"], ["m.onnx@trt8.5", "m.onnx@trt10.3"]),
    ],
)
def test_ids_do_not_depend_on_the_order(pytester, configure, versions, ids):
    indices().save(pytester.path / "m.onnx")
    configure(*versions)
    assert [model.id for model in selected(pytester)] == ids


def test_each_engine_file_is_for_its_own_release_and_no_target_is_left_out(pytester, configure):
    for name, version in (("a", "8.5.3.1"), ("b", "10.3.0.26")):
        (pytester.path / f"{name}.engine").write_bytes(plan_bytes(version))
    configure("8.5", "10.3", "11.0", file='engine = "*.engine"')
    assert {model.id: model.repeats for model in selected(pytester)} == {
        "a.engine@trt8.5": False,
        "a.engine@trt11.0": True,
        "b.engine@trt10.3": False,
        "b.engine@trt11.0": True,
    }


def test_an_engine_file_runs_once_and_has_to_suit_every_target(pytester, gate, configure):
    stand_in(pytester.path / "m.engine", "relu")
    configure("1.4", "10.3", file='engine = "m.engine"')
    verdict = gate("--trt", "--trt-update", replay=True)
    assert verdict.errors == ["version-mismatch"]
    assert verdict.ids("failed") == ["m.engine@trt10.3::target"]
    assert len(requests(protocol.Execute)) == 3
    assert list(stored(pytester)) == ["m.json"]
    alone = gate("m.engine@trt1.4::load", replay=True)
    assert alone.ids("passed") == ["m.engine@trt1.4::load"]


def test_an_engine_for_another_release_is_not_loaded(pytester, gate, configure):
    stand_in(pytester.path / "new.engine", "trt11.0.0.114-hwcompat-rtx5090")
    (pytester.path / "old.engine").write_bytes(plan_bytes("8.5.3.1"))
    configure("8.5", "11.0", file='engine = "*.engine"', before=LOWERED)
    verdict = gate("--trt", "--trt-update", replay=True)
    assert verdict.rules() == ["target-unverified"]
    assert verdict.outcomes["new.engine@trt11.0::target"] == "passed"
    assert verdict.outcomes["old.engine@trt8.5::load"] == "skipped"
    assert [load.plan.name for load in requests(protocol.Load)] == ["new.engine"]


def test_the_life_of_a_fleet(pytester, gate, git, configure, command):
    against = (*CONTRACTS, "--trt-against=HEAD")
    git("init", "-b", "main")
    indices().save(pytester.path / "m.onnx")
    configure("8.5")
    gate(*CONTRACTS, "--trt-update")
    git.commit()

    configure("10.3", "8.5")
    assert gate(*against).errors == ["snapshot-outdated"]
    assert gate(*against, "--trt-update").errors == []
    assert stored(pytester) == {"m.json": "INT32", "m@trt10.3.json": "INT64"}
    git.commit()

    configure("8.5", "10.3")
    assert gate(*against).rules() == []
    assert command("diff", "git:HEAD", "m.onnx").data["bump"] == "none"

    indices(5).save(pytester.path / "m.onnx")
    broken = gate(*against, "--trt-update")
    assert broken.ids("failed") == ["m.onnx@trt8.5::contract", "m.onnx@trt10.3::contract"]
    assert "This is for the target trt10.3." in broken.output
    git("checkout", ".")

    configure("10.3")
    dropped = gate(*against, "--trt-update")
    assert dropped.rules() == ["gate-weakened", "snapshot-obsolete"]
    assert dropped.finding("gate-weakened")["change"] == "target: trt8.5 and trt10.3 -> trt10.3"


def test_targets_with_the_same_bindings_share_a_snapshot_and_a_finding(pytester, gate, configure):
    pair = "(float[2,4] x) => (float[2,4] a, float[2,4] {0}) {{ a = Neg(x) {0} = Relu(x) }}"
    Spec(pair.format("b"), opset=17).save(pytester.path / "m.onnx")
    configure("8.5", "8.6")
    assert gate(*CONTRACTS, "--trt-update").errors == []
    Spec(pair.format("c"), opset=17).save(pytester.path / "m.onnx")
    renamed = gate(*CONTRACTS)
    assert renamed.errors == ["tensor-renamed"]
    assert renamed.ids("failed") == ["m.onnx@trt8.5::contract", "m.onnx@trt8.6::contract"]
    assert renamed.finding("tensor-renamed")["message"].endswith("the targets trt8.5, trt8.6.")
    assert gate(*CONTRACTS, "--trt-update").errors == []
    assert list(stored(pytester)) == ["m.json"]


def test_only_the_target_that_lacks_an_operator_fails(pytester, gate, configure):
    graph = "(float[2,4] x) => (float[2,4] y) { y = LayerNormalization(x, w) }"
    Spec(graph, opset=17, weights=(4,)).save(pytester.path / "m.onnx")
    configure("8.5", "8.6")
    verdict = gate(
        "--trt", "--trt-gpu=optional", "-k", "build or (contract and 8.6)", "--trt-update"
    )
    assert verdict.ids("failed") == ["m.onnx@trt8.5::build"]
    assert stored(pytester) == {}


@pytest.mark.parametrize("version", ["8.2", "9.3"])
def test_a_release_with_no_tables_does_not_pass(pytester, gate, configure, version):
    indices().save(pytester.path / "m.onnx")
    configure(version)
    assert gate("--trt", "--trt-gpu=optional", "-k", "build").errors == ["nodes-unverified"]


@pytest.mark.builder
def test_an_added_target_may_not_lose_the_precision(team, pytester):
    step = "if hasattr(trt.BuilderFlag, 'FP16'): config.set_flag(trt.BuilderFlag.FP16)"
    team.write("build.py", builder(step))
    team.configure("python build.py", listed("10.3", "11.1"))
    verdict = team.run("--trt-update", "-k", "build or contract")
    assert verdict.errors == ["target-precision-differs"]
    assert "trt11.1 is FP32, and that for trt10.3 is FP16" in verdict.output
    assert not (pytester.path / "trt-snapshots").exists()


@pytest.mark.parametrize(
    ("line", "errors"), [("", ["target-precision-differs"]), ("--stronglyTyped", [])]
)
def test_a_converted_model_is_fp16_only_in_a_strongly_typed_build(
    pytester, gate, configure, line, errors
):
    graph = "(float16[2] x) => (float16[2] y) <float16[1] h = {15360}> { y = Add(x, h) }"
    Spec(graph, opset=17).save(pytester.path / "m.onnx")
    configure("10.3", "11.1", file=f'onnx = "m.onnx"\nbuild = "{line}"')
    assert gate("--trt", "--trt-gpu=optional", "-k", "build").errors == errors


def test_a_command_runs_for_each_release(team, pytester):
    indices().save(pytester.path / "m.onnx")
    team.configure(TRTEXEC.partition(" --min")[0], listed("8.5", "10.3"))
    assert team.run("--trt-update", "-k", "contract").errors == []
    assert stored(pytester) == {"m.json": "INT64", "m@trt8.5.json": "INT32"}


def test_a_pipeline_links_models_within_a_release(pytester, gate):
    indices().save(pytester.path / "m.onnx")
    table = f'onnx = "m.onnx"\nbuild = "--fp16"\n{listed("8.5", "10.3")}\n'
    links = '[pipelines.p]\nlinks = ["a:y -> b:x"]\n'
    (pytester.path / "pytest-trt.toml").write_text(f"[models.a]\n{table}[models.b]\n{table}{links}")
    verdict = gate("--trt", "--trt-gpu=optional", "-k", "links")
    assert verdict.ids("passed") == ["pipelines.p::links"]


def test_a_runner_builds_and_runs_only_for_its_own_target(repo, pytester, configure, command):
    here = ".".join(repo.library.version.split(".")[:2])
    repo.onnx("relu", "m.onnx")
    flags = repo_flags(repo)
    configure(here, "8.6", file=flags, before=LOWERED)
    pytester.makepyfile(
        test_user="def test_inputs(trt_binding_report): assert trt_binding_report.inputs"
    )
    verdict = repo.configured("--trt-update", "--trt-save=out", "--trt-report=job.json", "-v")
    assert verdict.errors == []
    assert "test_inputs[m.onnx@trt8.6] PASSED" in verdict.output
    assert verdict.rules("warning") == ["target-unverified"]
    assert verdict.outcomes[f"m.onnx@trt{here}::run[profile0-opt]"] == "passed"
    assert verdict.outcomes["m.onnx@trt8.6::contract"] == "passed"
    assert "not used for the target trt8.6" in verdict.gaps["m.onnx@trt8.6::run[profile0-opt]"]
    assert [each["file"] for each in verdict.data["saved"]] == ["out/m.engine"]
    assert list(stored(pytester)) == ["m.json"]

    assert command("report", "job.json").errors == ["target-not-covered"]
    swapped = (pytester.path / "job.json").read_text().replace("trt8.6", "OTHER")
    swapped = swapped.replace(f"trt{here}", "trt8.6").replace("OTHER", f"trt{here}")
    (pytester.path / "other.json").write_text(swapped)
    merged = command("report", "job.json", "other.json")
    assert merged.errors == []
    assert merged.gaps == {}

    configure(here, "8.6", file=flags)
    assert repo.configured("-k", "8.6 and target").errors == ["target-unverified"]


def repo_flags(repo):
    flags = MODELS["relu"].flags_for(repo.library, not repo.is_recorded)
    return f'onnx = "m.onnx"\nbuild = "{flags}"\nreference = false'
