"""`upgrade --to`."""

import pytest
from support import commands, zoo
from support.commands import builder, table
from support.history import GraphWorker
from support.plans import plan_bytes

from pytest_trt.worker import client

TWO = zoo.Spec(
    "(float[2,8] x, int64[2] ids) => (float[2,8] a, float[2,8] b)"
    " { a = MatMul(x, w) b = Gather(w, ids) }",
    opset=17,
    weights=(8, 8),
)
FP16 = "config.set_flag(trt.BuilderFlag.FP16)"


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def messages(verdict, rule):
    return [each["message"] for each in verdict.data["findings"] if each["rule"] == rule]


@pytest.fixture
def to(pytester, command, monkeypatch):
    monkeypatch.setattr(client, "Worker", GraphWorker)
    TWO.save(pytester.path / "m.onnx")

    def run(version, settings='onnx = "m.onnx"', *arguments, **keywords):
        (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")
        return command("upgrade", "--to", version, *arguments, **keywords)

    return run


def test_all_blockers_and_changes_are_listed_at_once(to):
    line = "--fp16 --workspace=512 --outputIOFormats=fp16:chw"
    verdict = to("11.1", f'onnx = "m.onnx"\nbuild = "{line}"\ntarget.tensorrt = "8.5"')
    assert verdict.status == 1
    assert verdict.errors == ["trtexec-would-refuse", "precision-lost"]
    new_line = "trtexec --memPoolSize=workspace:512M --outputIOFormats=chw"
    assert new_line in verdict.finding("trtexec-would-refuse")["remedy"]
    assert [message.partition("\n")[0] for message in messages(verdict, "callers-affected")] == [
        "The input ids is INT32, and becomes INT64.",
        "The output a is HALF, and becomes FLOAT.",
        "TensorRT 8 chooses the order of the outputs. It becomes a, b.",
    ]


@pytest.mark.parametrize("line", ["--fp16", "--int8 --fp16 --calib=c.cache"])
def test_the_precision_flags_are_one_finding(to, line):
    verdict = to("11.1", f'onnx = "m.onnx"\nbuild = "{line}"')
    assert verdict.rules() == ["precision-lost"]
    assert f"does not take {line.split()[0]}" in verdict.output


@pytest.mark.parametrize(
    ("graph", "flag"),
    [
        ("(float16[2] x) => (float16[2] y) <float16[1] h = {15360}> { y = Add(x, h) }", "--fp16"),
        (
            "(float[2] x) => (float[2] y) <float s = {0.5}, int8 z = {0}>"
            " { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }",
            "--int8",
        ),
    ],
)
def test_a_converted_model_is_not_converted_again(to, pytester, graph, flag):
    zoo.Spec(graph, opset=17).save(pytester.path / "m.onnx")
    verdict = to("11.1", f'onnx = "m.onnx"\nbuild = "{flag}"')
    assert verdict.rules() == ["trtexec-would-refuse"]
    assert verdict.finding("trtexec-would-refuse")["remedy"] == "The build then has no flags."


def test_a_list_of_targets_names_both_releases(to):
    settings = 'onnx = "m.onnx"\ntarget = [{ tensorrt = "8.5" }, { tensorrt = "10.3" }]'
    output = to("11", settings, text=True).output
    assert "m.onnx@trt8.5 to TensorRT 11: 3 of 3 checks passed" in output
    assert "becomes INT64.\n  This is for the target trt8.5." in output


def test_a_pointer_is_called_one(to, pytester):
    text = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    (pytester.path / "m.onnx").write_text(text)
    assert to("11").errors == ["file-lfs-pointer"]


def test_a_removed_plugin_and_an_old_gpu_are_listed_beside_the_flags(to, pytester):
    graph = (
        "(float[1,8,1,4] b, float[1,8,2] s) => (int32[1,1] n)"
        ' { n, x, y, z = BatchedNMSDynamic_TRT<plugin_version = "1">(b, s) }'
    )
    zoo.Spec(graph, opset=17).save(pytester.path / "m.onnx")
    verdict = to(
        "11.1", 'onnx = "m.onnx"\nbuild = "--buildOnly"\ntarget.compute-capability = "7.2"'
    )
    for blocker in ("--buildOnly", "compute capability 7.2", "plugin BatchedNMSDynamic_TRT"):
        assert blocker in verdict.output


def test_a_change_for_callers_is_no_blocker(to):
    verdict = to("10.3", 'onnx = "m.onnx"\nbuild = "--fp16"\ntarget.tensorrt = "8.5"')
    assert verdict.status == 0
    assert set(verdict.rules()) == {"callers-affected"}


@pytest.mark.parametrize("version", ["12.0", "10.99"])
def test_a_release_past_the_tables_is_said_to_be_so(to, version):
    verdict = to(version, 'onnx = "m.onnx"', "--format", "markdown", text=True)
    assert verdict.status == 0
    assert verdict.output.startswith("## pytest-trt: nothing failed, but not everything")
    assert "newer than pytest-trt's tables" in verdict.output


def test_a_flag_that_is_only_taken_out_still_loses_the_precision(to, command):
    assert command("snapshot", "m.onnx", "--build=--fp16", "-o", "trt-snapshots/m.json").status == 0
    assert to("11").errors == ["precision-lost"]


@pytest.mark.parametrize("version", ["latest", "7.2", "9", "11,1", ""])
def test_what_is_no_release_is_refused(to, version):
    verdict = to(version)
    assert verdict.status == 2
    assert "--to 11." in verdict.finding("usage-error")["message"]


def test_an_engine_alone_cannot_be_judged_unless_it_is_of_that_release(to, pytester):
    (pytester.path / "m.engine").write_bytes(plan_bytes("10.3.0.26", body=bytes(100)))
    assert to("11.1", 'engine = "m.engine"').errors == ["upgrade-unverified"]
    assert to("10.3", 'engine = "m.engine"').status == 0


@pytest.mark.builder
class TestACommand:
    def test_its_names_are_listed_with_their_lines_and_no_file_changes(self, team, command):
        steps = "config.max_workspace_size = 1 << 20", FP16, "open('m.onnx', 'ab').write(b'')"
        commands.RELU.save(team.path / "sub/m.onnx")
        team.write("sub/build.py", script := builder(*steps, "open('log', 'w').close()"))
        team.write("sub/m.engine", "today's")
        team.write("sub/pytest-trt.toml", table("python build.py", more='target.tensorrt = "8.6"'))
        team.write("pytest-trt.toml", "")
        before = files(team.path)
        verdict = command("upgrade", "--to", "11.1")
        assert verdict.errors == [*["api-removed"] * 3, "precision-lost"]
        last = verdict.data["findings"][2]
        assert (last["file"], last["line"]) == ("sub/build.py", script.split("\n").index(FP16) + 1)
        assert "--onnx_path=sub/m.onnx" in verdict.finding("precision-lost")["remedy"]
        assert files(team.path) == before

    def test_a_name_behind_a_test_is_no_blocker_but_its_precision_is(self, team, command):
        team.write("build.py", builder(f"if hasattr(trt.BuilderFlag, 'FP16'): {FP16}"))
        assert command("upgrade", "--to", "11.1").errors == ["precision-lost"]


def test_a_waiver_applies_and_the_gate_does_not_call_it_unused(to, gate):
    waiver = 'model = "m"\nrule = "precision-lost"\nreason = "FP32 is fast enough"'
    settings = f'onnx = "m.onnx"\nbuild = "--fp16"\n[[waivers]]\n{waiver}\nexpires = 2999-01-01'
    assert to("11", settings).errors == ["trtexec-would-refuse"]
    gate("--trt", "--trt-gpu=optional", "--trt-update")
    assert "waiver-unused" not in gate("--trt", "--trt-gpu=optional").rules()
