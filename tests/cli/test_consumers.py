"""`triton check` and `triton generate`: files as users have them, and generated configs."""

import random
import subprocess
import sys

import pytest
from support import replay, zoo
from support.contracts import engine, output, random_engine, same, saved, tensor
from support.plans import public, with_prefix
from support.recordings import FULL

from pytest_trt.consumers.triton.generate import generate, render
from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.consumers.triton.parse import parse
from pytest_trt.consumers.triton.settings import judge_settings
from pytest_trt.worker import client

CONFIG = """# Détecteur
platform: "tensorrt_plan"
max_batch_size: 8
input [ { name: "x" data_type: TYPE_FP32 dims: [ 3 ] } ]
"""


@pytest.fixture
def check(pytester, command):
    def run(text, *options, contract=None):
        path = pytester.path / "my config.pbtxt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        saved(contract or same("1..8 3"), pytester.path / "m.json")
        return command("triton", "check", path.name, "m.json", *options)

    return run


def test_exit_status(check):
    assert (check(CONFIG).status, check(CONFIG).rules()) == (0, [])
    assert check(CONFIG, "--no-auto-complete").status == 1
    assert check(CONFIG.replace("[ 3 ]", "[ -1 ]")).errors == ["triton-requests-fail"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace('"', "'").replace(": ", "\t:  ").encode(),
    ],
)
def test_a_file_as_users_save_it(check, save):
    wrong = CONFIG.replace("FP32", "FP16")
    assert check(save(wrong)).data == check(wrong).data
    assert check(wrong).finding("triton-type-mismatch")["line"] == 4


def test_a_byte_order_mark_is_refused_by_name(check):
    verdict = check(CONFIG.encode("utf-8-sig"))
    assert (verdict.status, verdict.rules()) == (1, ["consumer-config-has-bom"])


@pytest.mark.parametrize(
    "field", ["later: 1", "later { a: [1] b {} }", "later: [ { a: 1 }, { a: 2 } ]", "later [ {} ]"]
)
def test_an_unknown_field_fails_unless_its_rule_is_lowered(pytester, check, field):
    verdict = check(CONFIG.replace("dims", f"{field} dims") + field)
    assert (verdict.status, verdict.errors) == (1, ["consumer-field-unknown"] * 2)
    assert [finding["line"] for finding in verdict.data["findings"]] == [4, 5]
    pytester.makefile(".toml", **{"pytest-trt": 'rules.consumer-field-unknown = "warning"'})
    assert check(CONFIG + field).status == 0


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (CONFIG.replace("max_batch_size", "max_batchsize"), 3, "Write max_batch_size"),
        (CONFIG.replace("platform", "Platform"), 2, "Write platform"),
        (CONFIG + "preferred_batch_size: 4", 5, "into dynamic_batching"),
        (CONFIG.replace("] }", "] reshape { dims: 3 } }"), 4, "takes shape"),
        (CONFIG.replace("FP32", "FLOAT"), 4, "TYPE_FLOAT"),
        (CONFIG.replace("} ]", "}, ]"), 4, "cannot parse"),
        (CONFIG.replace(": 8", ":\xa08"), 3, "xa0"),
        (CONFIG.replace(": 8", ": ${batch}"), 3, "template"),
        (CONFIG + "max_batch_size: 4", 5, "multiple"),
        ("infer_config { unique_id: 1 }", 1, "not a Triton model config"),
        ('{"name": "m"}', 1, "cannot parse"),
        ("a {" * 5000, 1, "nested"),
        (CONFIG.encode("utf-16"), None, "UTF-8"),
        (b"#" * (5 << 20), None, "4 MiB"),
        (CONFIG.replace("max_batch_size", "batch_size"), 3, "Write max_batch_size"),
        (CONFIG.replace("data_type", "dtype"), 4, "Write data_type"),
        (CONFIG.replace("dims", "shape"), 4, "Write dims"),
        (CONFIG.replace("] }", "] shape: 3 }"), 4, "into reshape"),
        (CONFIG + "dynamic_batch {}", 5, "Write dynamic_batching"),
        (CONFIG.replace("} ]", "},\n]"), 5, "Take out the comma"),
        (CONFIG.replace("#", "//").replace("é", "e"), 1, "comment with #"),
    ],
    ids=range(21),
)
def test_what_cannot_be_read(check, text, line, said):
    verdict = check(text)
    assert (verdict.status, verdict.rules()) == (2, ["consumer-config-invalid"])
    assert verdict.data["findings"][0].get("line") == line
    assert said in verdict.output


def test_a_missing_side_or_extra_is_no_pass(check, command, monkeypatch):
    check(CONFIG)
    assert command("triton", "check", "absent.pbtxt", "m.json").status == 2
    assert command("triton", "check", "my config.pbtxt", "absent.json").status == 2
    monkeypatch.setitem(sys.modules, "tritonclient.grpc.model_config_pb2", None)
    verdict = check(CONFIG)
    assert verdict.status == 2
    assert "pytest-trt[triton]" in verdict.output
    assert command("triton", "generate", "m.json").status == 0


def test_a_lone_config_need_not_be_named_after_its_folder(pytester, command):
    (pytester.path / "config.pbtxt").write_text(CONFIG + 'name: "other"')
    saved(same("1..8 3"), pytester.path / "m.json")
    verdict = command("triton", "check", "config.pbtxt", "m.json")
    assert verdict.status == 0
    assert "in a folder called other" in verdict.gaps["triton check"]
    (pytester.path / "1").mkdir()
    assert command("triton", "check", ".", "m.json").errors == ["triton-layout-invalid"]


def test_an_engine_with_a_prefix(pytester, command, monkeypatch):
    monkeypatch.setattr(client, "Worker", replay.ReplayWorker)
    monkeypatch.setattr(replay.ReplayWorker, "recording", FULL)
    path = replay.stand_in(pytester.path / "m.engine", "relu", FULL)
    (pytester.path / "c.pbtxt").touch()
    assert command("triton", "check", "c.pbtxt", path).status == 0
    path.write_bytes(with_prefix(path.read_bytes()))
    assert command("triton", "check", "c.pbtxt", path).errors == ["file-has-prefix"]


def test_a_plan_of_tensorrt_rtx(pytester, command, monkeypatch):
    monkeypatch.setattr(client, "Worker", replay.ReplayWorker)
    path = replay.stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "c.pbtxt").touch()
    assert command("triton", "check", "c.pbtxt", path).errors == ["triton-rtx-plan"]


def batch(most, sizes, dtype="FLOAT", **tensors):
    """Return an engine of these inputs and, by their names, outputs."""
    return engine(
        *(
            (output if "out" in name.lower() else tensor)(name, f"1..{most} {shape}", dtype)
            for name, shape in (sizes | tensors).items()
        )
    )


ADD = {f"{side}PUT{n}": "16" for side in ("IN", "OUT") for n in (0, 1)}
RESHAPED = enumerate(("2 2 4", "1 2 1", "3 2 2", "1 1 1"))
RAGGED = "RAGGED_INPUT BATCH_AND_SIZE_INPUT BATCH_INPUT".split()  # noqa: SIM905
PEOPLE = {"input_1:0": "3 544 960", "output_bbox/BiasAdd:0": "12 34 60"}
# Each config, an engine as it describes one, and the errors.
PUBLIC = {
    "bert-profile": (same("1 8 | 1..4 8"), []),
    "brace-style-cpu-instance": (batch(8, ADD), ["triton-setting-refused"]),
    "non-linear-format-io": (batch(8, ADD), ["triton-type-mismatch"]),
    "profiles-only": (same("1..2..8 8 | 1..4..8 8 | 1..8 8"), []),
    "ragged-batch-input": (
        engine(
            *(tensor(name, "1..32") for name in RAGGED),
            *(output(name.replace("IN", "OUT"), "1..32 1..32") for name in RAGGED),
        ),
        [],
    ),
    "repeated-dims-commented": (batch(8, {"input": "3 1024 1024", "output": "21504 6"}), []),
    "reshape-no-platform": (
        batch(8, {f"{side}PUT{n}": shape for n, shape in RESHAPED for side in ("IN", "OUT")}),
        [],
    ),
    "resnet50-mbs0-reshape": (batch(1, {"input": "3 224 224", "output": "1000"}), []),
    "sequence-control-int32": (batch(8, {}, "INT32", INPUT=1, START=1, READY=1, OUTPUT=1), []),
    "shape-tensor": (
        engine(
            tensor("input0", "1..8 1 3"),
            tensor("input1", "1..8 1 3", "INT32", values=True),
            output("output0", "1..8 1 3"),
        ),
        [],
    ),
    "tao-peoplenet": (batch(2, PEOPLE | {"output_cov/Sigmoid:0": "3 34 60"}), []),
    "wenet-implicit-state": (same("1"), ["consumer-config-invalid"]),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_other_peoples_configs(check, name):
    contract, errors = PUBLIC[name]
    text = public(f"triton/{name}.pbtxt").read_text()
    verdict = check(text, contract=contract)
    assert verdict.errors == errors
    if verdict.status == 2:
        assert "TYPE_#DTYPE" in text.split("\n")[verdict.data["findings"][0]["line"] - 1]
    elif "input" in text:
        assert "triton-name-mismatch" in check(text, contract=same("1..8 3")).errors


def test_an_instance_that_cannot_take_a_whole_batch(check):
    text = public("triton/profiles-only.pbtxt").read_text()
    assert check(text, contract=same("1..2 8 | 1..4 8 | 1..8 8")).errors == ["triton-requests-fail"]


@pytest.mark.parametrize(
    ("sent", "promised", "errors", "gaps"),
    [(64, 32, 0, 0), (64, 16, 1, 0), (48, 24, 0, 1), (48, 99, 1, 0), (-1, 32, 1, 0)],
)
def test_an_output_whose_size_follows_a_fixed_input(check, sent, promised, errors, gaps):
    contract = engine(tensor("x", "1..8 16..32..64"), output("y", "1..8 8..16..32"))
    text = CONFIG.replace("[ 3 ]", f"[ {sent} ]")
    text += f'output {{ name: "y" data_type: TYPE_FP32 dims: {promised} }}'
    verdict = check(text, contract=contract)
    assert verdict.errors == ["triton-requests-fail"] * errors
    assert len(verdict.gaps) == gaps


def test_generate(pytester, command):
    verdict = command(
        "triton", "generate", saved(same("1..8"), pytester.path / "m.json"), text=True
    )
    block = '[\n  {\n    name: "%s"\n    data_type: TYPE_FP32\n    dims: [ 1 ]\n'
    block += "    reshape: { shape: [ ] }\n  }\n]\n"
    head = 'platform: "tensorrt_plan"\nmax_batch_size: 8\n'
    assert verdict.output == f"{head}input {block % 'x'}output {block % 'y'}"


def test_generate_keeps_names_in_an_ascii_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    path = saved(engine(tensor("entrée", "3"), output("y", "3")), tmp_path / "m.json")
    printed = subprocess.check_output(
        [sys.executable, "-m", "pytest_trt", "triton", "generate", path]
    )
    assert 'name: "entrée"'.encode() in printed


def test_generate_says_why_not(pytester, command):
    verdict = command("triton", "generate", saved(same("8", "FP8"), pytester.path / "m.json"))
    assert (verdict.status, verdict.errors) == (1, ["triton-cannot-serve"])
    pytester.makefile(".toml", **{"pytest-trt": 'rules.triton-cannot-serve = "info"'})
    verdict = command("triton", "generate", "m.json")
    assert (verdict.status, verdict.errors, verdict.data["config"]) == (2, [], None)


@pytest.mark.builder
@pytest.mark.parametrize("name", ["two-profiles", "shape-tensor", "types", "chw4"])
def test_a_real_model_passes_with_its_generated_config(pytester, command, name):
    spec = zoo.HEALTHY[name]
    model = spec.save(pytester.path / "m.onnx"), f"--build={spec.flags}"
    (pytester.path / "c.pbtxt").write_text(command("triton", "generate", *model).data["config"])
    assert command("triton", "check", "c.pbtxt", *model, "--no-auto-complete").status == 0


def test_what_is_generated_passes_the_check():
    seeded, seen = random.Random(0), set()
    for _ in range(600):
        contract, servable, plain = random_engine(seeded)
        made = generate(contract)
        assert isinstance(made, list) != servable, contract
        seen.add((servable, plain))
        if not servable:
            assert {finding.rule for finding in made} == {"triton-cannot-serve"}
            continue
        document = parse(render(made.config), "generated")
        assert (document.config, document.notes) == (made.config, ())
        for auto_complete in (True, False):
            findings = judge_settings(document)
            findings += judge_engine(document, contract, auto_complete=auto_complete)
            allowed = () if plain else ("triton-requests-fail", "triton-axis-bounded")
            assert [f for f in findings if f.rule not in allowed] == [], contract
            # A warning that the config could fix would tell what dims to write.
            assert not any(f.remedy.startswith("Write") for f in findings), contract
    assert seen == {(True, True), (True, False), (False, False)}


def test_no_edit_of_a_config_makes_the_check_raise(check):
    seeded = random.Random(0)
    words = (
        CONFIG + 'output { name: "y" reshape { shape: 3 } } instance_group { profile: "0" }'
    ).split()
    statuses = set()
    for _ in range(150):
        edited = words[2:]
        for _ in range(seeded.randint(1, 2)):
            edited[seeded.randrange(len(edited))] = seeded.choice([*words[2:], "", "-1", "0", "<"])
        statuses.add(check(" ".join(edited)).status)
    assert statuses == {0, 1, 2}
