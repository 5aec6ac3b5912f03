"""`pytest-trt init`, and the gate that it leaves."""

import cProfile
import os
import pstats
import re
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
from support import zoo
from support.graphs import DETECTORS
from support.plans import ROOT, plan_bytes
from support.shell import shell

GATE = ("--trt", "--trt-gpu=optional")
TOML = Path("pytest-trt.toml")
CONFIG = 'platform: "tensorrt_plan"\nmax_batch_size: 4\n'
SCRIPT = f"""#!/bin/bash
trtexec --onnx=onnx/nms.onnx --saveEngine=build/nms.engine {DETECTORS["nms"].flags} &
/usr/src/tensorrt/bin/trtexec --onnx=encoder/onnx/model.onnx --fp16 \\
    --saveEngine="serving/text/1/model.plan" {zoo.BATCH}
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
    zoo.relu().save(Path("open.onnx"))
    write("built.engine", plan_bytes())
    steps = "\n".join(command("init").data["next"])
    assert "gives no shapes for x" in steps
    assert "Where there is a GPU and the file, run: pytest --trt --trt-only" in steps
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
    written = command("init").data["written"]
    assert list(models()["Détecteur 1"]) == ["onnx", "deepstream", "labels"]
    assert len(written) == 3
    verdict = gate(*GATE)
    assert (verdict.status, verdict.rules()) == (0, [])
    assert verdict.data["models"][0]["bindings"]["tensors"][0]["shape"] == [-1, 3, 8, 8]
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


def test_the_hint_for_shapes_can_be_pasted(pytester, command):
    text = "(float[N,S] ids, float[1] gain, float[N,S,2] mask) => (float[N,S] y, float[N,S,2] z)"
    zoo.Spec(text + " { y = Mul(ids, gain) z = Relu(mask) }").save(Path("m.onnx"))
    (key,) = re.findall(r"build = .*", "\n".join(command("init").data["next"]))
    assert key == 'build = "--minShapes=ids:1x32,mask:1x32x2 --maxShapes=ids:4x256,mask:4x256x2"'
    write(TOML, f"{TOML.read_text()}{key}")
    assert command("init").data["written"] == ["trt-snapshots/m.json"]


def test_the_command_that_it_suggests_collects_no_other_test(pytester, command):
    zoo.HEALTHY["static"].save(Path("m.onnx")), write("test_train.py", "import not_installed")
    (line,) = (step for step in command("init").data["next"] if step.startswith("Run: "))
    assert " passed" in shell(line.removeprefix("Run: "), pytester.path)


def test_it_leaves_out_what_git_ignores(pytester, command, git):
    git("init"), write(".gitignore", "runs/\n*.engine\nlocal*\n")
    for name in ("m", "local", "runs/1/best", "runs/m"):
        zoo.HEALTHY["static"].save(Path(f"{name}.onnx"))
    write("other.engine", plan_bytes()), write("runs/t/config.pbtxt", CONFIG)
    write("local.sh", "trtexec --onnx=m.onnx --fp16"), write("local.txt", "cat\ndog")
    write("pgie.txt", "[property]\nonnx-file=m.onnx\nlabelfile-path=local.txt")
    write("build.sh", "trtexec --onnx=runs/m.onnx --saveEngine=runs/big.engine")
    data = command("init", "--dry-run").data
    assert data["models"] == {"m": {"onnx": "m.onnx", "deepstream": "pgie.txt"}}
    assert data["proposed"] == {"big": {"command": "bash build.sh", "engine": "runs/big.engine"}}
    git("add", "--force", "local.onnx")
    assert "local" in command("init", "--dry-run").data["models"]


def test_it_leaves_out_what_is_no_model(pytester, command):
    write("infra/prod.plan", b"PK\x03\x04 terraform"), write("theme.engine", "<?php")
    write("empty.onnx", ""), write("web/index.ts", ""), write("page.html.ep", "% layout")
    write("serving/llm/config.pbtxt", 'backend: "python"\nmax_batch_size: ${size}')
    write("large.onnx", "version https://git-lfs.github.com/spec/v1\n")
    Path("gone.onnx").symlink_to("nowhere")
    data = command("init", "--dry-run").data
    assert data["models"] == {"large": {"onnx": "large.onnx"}}
    assert "Left out, since the content is no model: empty.onnx, theme.engine." in data["next"]
    assert "config.pbtxt" not in str(data["next"])


def test_an_nvinfer_config_alone_is_no_model(pytester, command):
    for name in "abcde":
        write(f"{name}.txt", f"[property]\nmodel-engine-file={name}_b1_gpu0_fp32.engine")
    verdict = command("init", text=True)
    assert verdict.status == 2
    assert "is not here: a.txt, b.txt, c.txt and 2 more." in verdict.output
    assert not TOML.exists()


@pytest.mark.parametrize("name", ["det", "DET"])
def test_a_new_file_with_a_configured_models_name(pytester, command, gate, name):
    zoo.HEALTHY["static"].save(Path("a/det.onnx")), zoo.HEALTHY["static"].save(Path("b/det.onnx"))
    write(TOML, f'[models.{name}]\nonnx = "b/det.onnx"\n')
    data = command("init").data
    assert data["models"] == {"a-det": {"onnx": "a/det.onnx"}}
    write(TOML, TOML.read_text() + data["next"][0].partition("\n")[2])
    assert command("init").data["written"] == ["trt-snapshots/a-det.json"]
    assert gate(*GATE).status == 0


@pytest.mark.parametrize(
    "table",
    [
        "det = {}",
        'det.engine = "not/built.engine"',
        'other = { engine = "not/built.engine", onnx = "det.onnx" }',
        'other = { engine = "not/built.engine", reference = "det.onnx" }',
        'other.onnx = "*.onnx"',
    ],
)
def test_a_file_that_a_table_has_is_not_new(pytester, command, table):
    zoo.HEALTHY["static"].save(Path("det.onnx")), write(TOML, f"[models]\n{table}")
    assert command("init", "--dry-run").data["models"] == {}


def test_its_work_is_linear_in_the_number_of_models(pytester, command, monkeypatch):
    def calls(number):
        monkeypatch.chdir(pytester.mkdir(str(number)))
        lines = []
        for name in (f"m{index}" for index in range(number)):
            write(f"{name}/model.onnx", model), write(f"plain/{name}.onnx", model)
            write(f"out/{name}_fp16.engine", plan_bytes()), write(f"r/{name}/config.pbtxt", CONFIG)
            write(f"{name}/pgie.txt", "[property]\nonnx-file=model.onnx")
            lines.append(f"trtexec --onnx={name}/model.onnx --saveEngine=r/{name}/1/model.plan")
        write("build.sh", "\n".join(lines))
        with cProfile.Profile() as profile:
            assert len(command("init", "--dry-run").data["models"]) == 2 * number
        return pstats.Stats(profile).total_calls

    model = zoo.HEALTHY["static"].save(Path("m.onnx")).read_bytes()
    calls(1)  # The imports.
    assert calls(160) < 8.5 * calls(20)


def test_the_repository_is_not_searched_again_for_each_snapshot(pytester, command, monkeypatch):
    for name in "abc":
        zoo.HEALTHY["static"].save(Path(f"{name}.onnx"))
    walks, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda top, **more: walks.append(top) or walk(top, **more))
    assert len(command("init").data["written"]) == 5
    assert walks.count(pytester.path) == 1


@pytest.mark.parametrize("file", [".gitlab-ci.yml", "Jenkinsfile", ".circleci/config.yml"])
def test_beside_another_ci_system_it_writes_no_workflow(pytester, command, file):
    zoo.HEALTHY["static"].save(Path("m.onnx")), write(file, "")
    data = command("init").data
    assert not Path(".github").exists()
    (step,) = (step for step in data["next"] if file in step)
    write(file, step)
    assert file not in str(command("init").data["next"])


def test_the_lines_for_another_ci_system_gate_a_change(pytester, command, git, monkeypatch):
    git("init", "-b", "main"), git("remote", "add", "origin", "."), write(".gitlab-ci.yml", "")
    zoo.relu().save(Path("my app/m.onnx")), monkeypatch.chdir("my app")
    write("build.sh", "trtexec --onnx=m.onnx --minShapes=x:1x3 --maxShapes=x:8x3")
    (step,) = (step for step in command("init").data["next"] if ".gitlab-ci.yml" in step)
    job = "\n".join(step.split("\n")[2:])  # What follows the install.
    git.commit(), shell(job, pytester.path)
    write("build.sh", "trtexec --onnx=m.onnx --minShapes=x:1x3 --maxShapes=x:4x3")
    shell("pytest --trt --trt-gpu=optional --trt-update", Path.cwd())
    assert "profile-narrowed" in shell(job, pytester.path, 1)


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
