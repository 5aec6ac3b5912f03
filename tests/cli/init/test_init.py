"""`pytest-trt init`, and the gate that it leaves."""

import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
from support import zoo
from support.graphs import DETECTORS
from support.plans import ROOT, plan_bytes

GATE = ("--trt", "--trt-gpu=optional")
TOML = Path("pytest-trt.toml")
CONFIG = 'platform: "tensorrt_plan"\nmax_batch_size: 4\n'
SCRIPT = f"""#!/bin/bash
REPO=serving
trtexec --onnx=onnx/nms.onnx --saveEngine=build/nms.engine {DETECTORS["nms"].flags} &
"$TENSORRT/bin/trtexec" --onnx=encoder/onnx/model.onnx --fp16 \\
    --saveEngine="$REPO/text/1/model.plan" {zoo.BATCH}
"""
IMAGE = "(float[N,3,8,8] x) => (float[N,3,8,8] y) { y = Relu(x) }"


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def models():
    return msgspec.toml.decode(TOML.read_bytes())["models"]


@pytest.fixture
def repository(pytester):
    DETECTORS["nms"].save(Path("onnx/nms.onnx"))
    zoo.relu().save(Path("encoder/onnx/model.onnx"))
    write("scripts/build.sh", SCRIPT)
    write("serving/text/config.pbtxt", CONFIG)
    write("serving/ranker/config.pbtxt", CONFIG)
    write("serving/tokenizer/config.pbtxt", 'backend: "onnxruntime"')
    zoo.relu().save(Path("serving/tokenizer/1/model.onnx"))
    zoo.relu().save(Path("env/lib/sample.onnx")), write("env/pyvenv.cfg", "")


def test_two_commands_give_a_gate(repository, command, gate):
    assert command("init").status == 0
    assert models() == {
        "nms": {"onnx": "onnx/nms.onnx", "script": "scripts/build.sh"},
        "text": {
            "onnx": "encoder/onnx/model.onnx",
            "script": "scripts/build.sh",
            "triton": "serving/text/config.pbtxt",
            "accepts": [{"x": [4, 3]}],
        },
        "ranker": {
            "engine": "serving/ranker/1/model.plan",
            "triton": "serving/ranker/config.pbtxt",
        },
    }
    verdict = gate(*GATE)
    assert (verdict.status, verdict.rules()) == (0, [])
    assert "has not been built" in verdict.gaps["serving/ranker/1/model.plan::contract"]
    write("scripts/build.sh", SCRIPT.replace("40", "30"))
    assert set(gate(*GATE).errors) == {"profile-narrowed"}
    write("scripts/build.sh", SCRIPT), write("serving/text/config.pbtxt", CONFIG.replace("4", "2"))
    assert gate(*GATE).errors == ["shape-not-accepted"]
    assert not list(Path().rglob("*.plan"))


def test_a_dry_run_writes_nothing(repository, command):
    before = contents()
    verdict = command("init", "--dry-run", text=True)
    assert (verdict.status, contents()) == (0, before)
    assert "[models.nms]" in verdict.output


def test_it_overwrites_nothing(repository, command):
    command("init")
    write("trt-snapshots/nms.json", "mine"), write(".github/workflows/pytest-trt.yml", "mine")
    zoo.HEALTHY["static"].save(Path("later.onnx"))
    before = contents()
    verdict = command("init", text=True)
    assert (verdict.status, contents()) == (0, before)
    assert '[models.later]\n  onnx = "later.onnx"' in verdict.output
    assert "[models.nms]" not in verdict.output


def test_it_names_what_only_the_user_can_supply(pytester, command, gate):
    zoo.relu().save(Path("open.onnx")), zoo.relu().save(Path("varied.onnx"))
    write("built.engine", plan_bytes())
    write(
        "Makefile", "all:\n\ttrtexec --onnx=varied.onnx --shapes=x:$(N)x3\n\ttrtexec --onnx=no.onnx"
    )
    steps = "\n".join(command("init").data["next"])
    for words in (
        "gives no shapes for x",
        "variable $(N)",
        "builds no.onnx",
        "Where there is a GPU",
    ):
        assert words in steps
    assert gate(*GATE).status != 0
    write(TOML, TOML.read_text().replace('"open.onnx"', f'"open.onnx"\nbuild = "{zoo.BATCH}"'))
    assert command("init").data["written"] == ["trt-snapshots/open.json"]


@pytest.mark.parametrize("is_built", [False, True])
def test_an_nvinfer_config_for_a_triton_models_plan(pytester, command, is_built):
    for name in ("a", "b"):
        zoo.relu().save(Path(f"{name}.onnx")), write(f"serving/{name}/config.pbtxt", CONFIG)
        if is_built:
            write(f"serving/{name}/1/model.plan", plan_bytes())
    write("pgie.txt", "[property]\ngie-unique-id=1\nmodel-engine-file=serving/b/1/model.plan\n")
    found = command("init", "--dry-run").data["models"]
    assert {name: keys.get("deepstream") for name, keys in found.items()} == {
        "a": None,
        "b": "pgie.txt",
    }


def test_a_hugging_face_models_class_names(pytester, command):
    for name, config in (("detr", '{"id2label": {"0": "cat"}}'), ("bert", '{"vocab_size": 9}')):
        zoo.relu().save(Path(name, "onnx/model.onnx")), write(f"{name}/config.json", config)
    found = command("init", "--dry-run").data["models"]
    assert (found["detr"]["labels"], "labels" in found["bert"]) == ("detr/config.json", False)


def test_an_nvinfer_config_gives_the_batch(pytester, command, gate):
    zoo.Spec(IMAGE).save(Path("mes modèles/Détecteur 1.onnx"))
    write(
        "ds/pgie.txt",
        "[property]\nonnx-file=../mes modèles/Détecteur 1.onnx\nbatch-size=4\n"
        "labelfile-path=classes.txt",
    )
    write("ds/classes.txt", "cat\ndog")
    write("ds/app.txt", "[primary-gie]\nmodel-engine-file=a.engine\nconfig-file=pgie.txt\n")
    assert len(command("init").data["written"]) == 3
    assert models()["Détecteur 1"]["build"].endswith("--maxShapes=x:4x3x8x8")
    verdict = gate(*GATE)
    assert (verdict.status, verdict.rules()) == (0, [])
    assert "mes modèles/Détecteur 1.onnx::deepstream" in verdict.ids("passed")
    write("ds/classes.txt", "dog\ncat")
    assert gate(*GATE).errors == ["labels-changed"]


def test_each_line_for_one_file_is_a_model(pytester, command, gate):
    zoo.relu().save(Path("m.onnx"))
    lines = (
        f"trtexec --onnx=m.onnx --saveEngine=b{n}.engine --shapes=x:{n}x3 --fp16" for n in "18"
    )
    write("build.sh", "\n".join(lines)), write("b1.engine", plan_bytes())
    assert "--trt-engine=b1=b1.engine" in str(command("init").data["next"])
    assert list(models()) == ["b1", "b8"]
    tensors = [model["bindings"]["tensors"][0] for model in gate(*GATE).data["models"]]
    assert [tensor["shape"] for tensor in tensors] == [[1, 3], [8, 3]]


def test_an_engine_is_paired_with_the_model_that_it_is_named_after(pytester, command, git):
    git("init"), write(".gitignore", "local.engine")
    for name in ("yolo", "yolo-seg", "local", "a/model"):
        zoo.HEALTHY["static"].save(Path(f"{name}.onnx"))
    for name in ("yolo", "out/yolo-seg_fp16", "out/yolo-seg_int8", "local", "b/model"):
        write(f"{name}.engine", plan_bytes())
    assert command("init", "--dry-run").data["models"] == {
        "yolo": {"engine": "yolo.engine", "onnx": "yolo.onnx"},
        "yolo-seg": {"engine": "out/yolo-seg_fp16.engine", "onnx": "yolo-seg.onnx"},
        "yolo-seg_int8": {"engine": "out/yolo-seg_int8.engine", "onnx": "yolo-seg.onnx"},
        "local": {"onnx": "local.onnx"},
        "a": {"onnx": "a/model.onnx"},
        "b": {"engine": "b/model.engine"},
    }


def test_it_says_when_it_does_not_follow_a_script(pytester, command):
    zoo.relu().save(Path("m.onnx"))
    write("a.sh", "trtexec --onnx=m.onnx --shapes=x:1x3\ntrtexec --onnx=m.onnx --shapes=x:8x3")
    write("b.sh", 'eval "trtexec --onnx=m.onnx"')
    steps = str(command("init", "--dry-run").data["next"])
    assert "are a copy" in steps
    assert "b.sh has a trtexec line that cannot be read" in steps


def test_with_no_model_nothing_is_written(pytester, command):
    assert (command("init").status, contents()) == (2, {})


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
@pytest.mark.parametrize(
    ("folder", "written"), [("vision", "vision"), ("${{ nothing.x }}", "${{ '${{' }} nothing.x }}")]
)
def test_the_workflow_of_a_project_in_a_monorepo(
    pytester, command, git, monkeypatch, folder, written
):
    git("init"), shutil.copy(ROOT / "action.yml", ".")
    zoo.HEALTHY["static"].save(Path(folder, "m.onnx"))
    monkeypatch.chdir(folder)
    command("init")
    workflow = pytester.path / f".github/workflows/pytest-trt-{folder}.yml"
    assert f'working-directory: "{written}"' in workflow.read_text()
    assert "actions/cache" not in workflow.read_text()
    assert list(msgspec.toml.decode(TOML.read_text())) == ["models"]
    workflow.write_text(workflow.read_text().replace("YOUR-ORG/pytest-trt@main", "./"))
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
