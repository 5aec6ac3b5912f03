"""nvinfer's rules, in both forms of its config."""

import pytest
from support.contracts import engine, output, saved, tensor
from support.plans import public

from pytest_trt.consumers.deepstream.keys import PARSERS


def image(sizes="1..8 3 32 64", *more, **keywords):
    return engine(tensor("x", sizes, **keywords), *more, output("y:0", "1 10"))


PLANAR, INTERLEAVED, GRAY = image(), image("1..8 32 64 3"), image("1..8 1 32 64")
OPEN = image("1..8 3 16..32..64 16..64..128")
BASE = "[property]\nonnx-file=m.onnx\n"


@pytest.fixture
def check(pytester, command):
    def run(text, contract=PLANAR, name="pgie.txt"):
        (pytester.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return command("deepstream", "check", name, saved(contract, pytester.path / "m.json"))

    return run


# The engine, the settings, the rule that they break, and a part of the remedy.
# fmt: off
CASES = [
    (PLANAR, "batch-size=8 infer-dims=3;32;64 offsets=1;2;3.5 output-blob-names=y:0", None, None),
    (INTERLEAVED, "network-input-order=1 infer-dims=3;32;64 model-color-format=1", None, None),
    (GRAY, "model-color-format=2", None, None),
    (GRAY, "model-color-format=2 network-input-order=1", None, None),
    (OPEN, "", None, None),
    (image("1..8 16 3 32 64"), "input-tensor-from-meta=1", None, None),
    (image("1 3 32 64", tensor("k", "1 9")), "custom-lib-path=lib.so", None, None),
    (PLANAR, "num-detected-classes=3 parse-bbox-func-name=Parse custom-lib-path=a.so", None, None),
    (PLANAR, "batch-size=9", "batch-mismatch", "batch-size=8"),
    (image("1..2 3 32 64 | 1..8 3 32 64"), "batch-size=8", "batch-mismatch", "batch-size=2"),
    (image("4 3 32 64"), "infer-dims=3;32;64", "batch-mismatch", "batch-size=4"),
    (image("4 3 32 64"), "batch-size=1", "setting-misleading", "batch-size=4"),
    (PLANAR, "infer-dims=3;64;32", "input-mismatch", "infer-dims=3;32;64"),
    (OPEN, "infer-dims=3;16;16", "input-mismatch", "--optShapes"),
    (INTERLEAVED, "", "input-mismatch", "network-input-order=1 and infer-dims=3;32;64"),
    (INTERLEAVED, "network-input-order=1", "input-mismatch", "infer-dims=3;32;64"),
    (INTERLEAVED, "network-input-order=1 infer-dims=32;64;3", "input-mismatch", "=3;32;64"),
    (PLANAR, "network-input-order=1", "input-mismatch", "network-input-order=0"),
    (PLANAR, "model-color-format=2", "input-mismatch", "model-color-format=0"),
    (GRAY, "", "input-mismatch", "model-color-format=2"),
    (image("1 4 32 64"), "", "input-mismatch", "input-tensor-from-meta=1"),
    (PLANAR, "offsets=1;2", "input-mismatch", "offsets=0;0;0"),
    (image("1 3 32 64", tensor("k", "1 9")), "", "input-mismatch", "custom-lib-path"),
    (PLANAR, "output-blob-names=y", "output-missing", "output-blob-names=y:0"),
    (PLANAR, "num-detected-classes=3", "output-missing", "parse-bbox-func-name"),
    (PLANAR, "num-detected-classes=3 parse-bbox-func-name=P", "output-missing", "path=LIB.so"),
    (PLANAR, "network_type=1", "field-unknown", "network-type"),
    (PLANAR, "net-scale-facter=0.5", "field-unknown", "net-scale-factor"),
    (PLANAR, "process_mode=2", "field-unknown", "process-mode"),
    (PLANAR, "networkMode=2", "field-unknown", "network-mode"),
    (PLANAR, "nms-iou-threshold=0.5", "field-unknown", "class-attrs-all"),
    (PLANAR, "network_mode=0", "setting-misleading", "Take it out"),
    (PLANAR, "batch_size=8 batch-size=8", "setting-misleading", "Take it out"),
    (PLANAR, "key-of-a-later-release=1", None, None),
    (PLANAR, "network-type=3", "output-missing", "parse-bbox-instance-mask-func-name"),
    (PLANAR, "network-type=1 parse-classifier-func-name=P", "output-missing", "path=LIB.so"),
    (image("3 32 64"), "", "cannot-serve", "batch axis"),
    (image(dtype="HALF"), "", "cannot-serve", "FP32"),
    (image(format="CHW4"), "", "cannot-serve", "linear"),
    (image("1 3 32 64", output("z", "1", "BF16")), "", "cannot-serve", "rebuild"),
    (image("1 3 32 64", output("z", "1 -1")), "", "cannot-serve", "Pad"),
    (PLANAR, "Batch_Size=9", "field-unknown", "batch-size"),
    (PLANAR, "batch-size=0", "config-invalid", "batch-size=1"),
    (PLANAR, "batch-size=two", "config-invalid", "batch-size=1"),
    (PLANAR, "infer-dims=3,32,64", "config-invalid", "3;224;224"),
    (PLANAR, "model-color-format=3", "config-invalid", "model-color-format=0"),
]
# fmt: on


@pytest.mark.parametrize("name", ["pgie.txt", "pgie.yml"])
@pytest.mark.parametrize(("contract", "settings", "rule", "remedy"), CASES, ids=range(len(CASES)))
def test_rules(check, contract, settings, rule, remedy, name):
    text = BASE + "\n".join(settings.split())
    if name.endswith("yml"):
        text = text.replace("[property]", "property:").replace("\n", "\n  ").replace("=", ": ")
        remedy = remedy and remedy.replace("=", ": ")
    verdict = check(text, contract, name)
    assert [found.partition("-")[2] for found in verdict.rules()] == [rule] * bool(rule)
    assert rule is None or remedy in verdict.data["findings"][0]["remedy"]
    assert bool(verdict.errors) == (rule not in (None, "setting-misleading"))
    assert verdict.status == (2 if rule == "config-invalid" else bool(verdict.errors))


@pytest.mark.parametrize(
    "text",
    [
        BASE + "batch-size=9\n",
        (BASE + "batch-size=9\n").replace("\n", "\r\n"),
        BASE + "  batch-size = 9 # cameras\ninfer-dims=3; 32; 64;",
        "[property]\nbatch-size=1\nbatch-size=9\n[a]\nbatch-size=1\n[property]\nonnx-file=é",
        (BASE + "batch-size=9\n# é").encode("cp1252"),
    ],
)
def test_a_key_file_as_glib_reads_it(check, text):
    verdict = check(text)
    assert verdict.rules() == ["deepstream-batch-mismatch"]
    assert verdict.data["findings"][0]["line"] == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", BASE + "[class-attrs-all]\nbatch-size=8\ntopk=1\n[custom]\noffsets=1"),
        ("a.yml", "property:\n  onnx-file: m.onnx\nclass-attrs-0:\n  batch-size: 8"),
        ("a.yml", "property:\n  onnx-file: m.onnx\n\nbatch-size: 8"),
    ],
)
def test_a_setting_outside_its_group(check, name, text):
    verdict = check(text, name=name)
    assert verdict.rules() == ["consumer-field-unknown"]
    assert verdict.data["findings"][0]["line"] == 4


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("[class-attrs-all]\npre-cluster-treshold=0.5", "Write pre-cluster-threshold."),
        ("[class-attr-all]\ntopk=5", "Call it class-attrs-all"),
        ("[class-attrs-all]\ntopk=5\n[class-attrs-0]\ntop-k=-1", "Write topk."),
    ],
)
def test_a_misspelt_setting_of_the_classes(check, text, remedy):
    verdict = check(BASE + text)
    assert verdict.errors == ["consumer-field-unknown"]
    assert remedy in verdict.output


@pytest.mark.parametrize(("kind", "key"), PARSERS.items())
def test_a_custom_parser_is_not_verified(check, kind, key):
    verdict = check(f"{BASE}network-type={kind}\n{key}=Parse\ncustom-lib-path=a.so")
    assert verdict.status == 0
    assert "custom parser Parse" in verdict.gaps["deepstream check"]


def test_a_label_file_that_is_not_there(pytester, check):
    text = BASE + "labelfile-path=labels.txt\n"
    assert "labels.txt is there where" in check(text).gaps["deepstream check"]
    (pytester.path / "m.onnx").touch()
    assert check(text).errors == ["consumer-file-unverified"]
    assert check(text + "network-type=100").errors == []


@pytest.mark.parametrize("blank", ["\n", " \r\n"])
def test_many_blank_lines(check, blank):
    verdict = check(BASE + blank * 400_000 + "batch-size=9")
    assert verdict.finding("deepstream-batch-mismatch")["line"] == 400_003
    assert "nvinferserver" in check(blank * 400_000 + "  infer_config :\n{").output


def test_only_a_key_file_suffers_from_a_byte_order_mark(check):
    assert check(BASE.encode("utf-8-sig")).rules() == ["consumer-config-has-bom"]
    yaml = "%YAML:1.0\r\nproperty:\r\n  onnx-file: m.onnx # é\r\n".encode("utf-8-sig")
    assert check(yaml, name="a.yaml").rules() == []


def test_only_a_key_file_has_input_dims(check):
    assert check(BASE + "input-dims=3;9;9;0").errors == ["deepstream-input-mismatch"]
    assert check(BASE + "input-dims=3;9;9;0\ninfer-dims=3;32;64").rules() == []
    yaml = "property:\n onnx-file: m.onnx\n input-dims: 3;9;9;0"
    assert check(yaml, name="a.yml").rules() == ["consumer-field-unknown"]


@pytest.mark.parametrize(
    ("name", "text", "line", "said"),
    [
        (
            "a.txt",
            "[application]\n[primary-gie]\nconfig-file=pgie.txt",
            None,
            "GIE in it: pgie.txt",
        ),
        ("a.txt", "[property]\nenable=1\nprocessing-width=3", None, "not an nvinfer config"),
        ("a.txt", "[Property]\nbatch-size=1", None, "Write property"),
        ("a.txt", "infer_config {\n}", None, "nvinferserver"),
        ("a.txt", "[property]\nnetwork-input-shape=1;3;8;8", None, "nvdspreprocess"),
        ("a.txt", "", None, "not an nvinfer config"),
        ("a.YML", "property:\n  batch-size: 1", 1, "ends in .yml"),
        ("a.txt", BASE + "; a comment", 3, "cannot parse"),
        ("a.txt", BASE + "model-engine-file=C:\\models\\m.engine", 3, "C:/models/m.engine"),
        ("a.yml", BASE + "batch-size=1", 2, "key file"),
        ("a.yml", "property:\n  infer-dims: [3, 32, 64]", 2, "semicolons"),
        ("a.yml", "property:\n\tbatch-size: 1", 2, "not YAML"),
        ("a.yml", "- property", None, "not an nvinfer config"),
        ("a.yml", "[" * 5000, None, "nested"),
        ("a.txt", "; a comment\n" + BASE, 1, "# comment"),
        ("a.yml", "property:\n  gpu-id: 0\n  batch-size=1\n\n  onnx-file: m", 3, "not YAML"),
        ("a.txt", BASE + "".join(f"key-{n}=1\n" for n in range(1000)), None, "1,000 different"),
    ],
    ids=range(17),
)
def test_what_is_no_nvinfer_config(check, name, text, line, said):
    verdict = check(text, name=name)
    assert (verdict.status, verdict.rules()) == (2, ["consumer-config-invalid"])
    assert verdict.data["findings"][0].get("line") == line
    assert said in verdict.output


PEOPLE = ("1 3 544 960", "output_bbox/BiasAdd:0 output_cov/Sigmoid:0")
PUBLIC = {
    "peoplenet-pgie.txt": PEOPLE,
    "peoplenet-pgie.yml": PEOPLE,
    "lpr-sgie.txt": ("1..16 3 48 96", "tf_op_layer_ArgMax tf_op_layer_Max"),
    "bodypose3d-sgie.txt": ("1..8 3 256 192", "pose2d pose2d_org_img pose25d pose3d"),
    "yolov8-pgie.txt": ("1 3 640 640", "output"),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_other_peoples_configs(check, name):
    data, (sizes, outputs) = public(f"deepstream/{name}").read_bytes(), PUBLIC[name]
    fitting = engine(tensor("x", sizes), *(output(each, "1") for each in outputs.split()))
    assert check(data, fitting, name).rules() == []
    assert "deepstream-input-mismatch" in check(data, image("1..16 1 8 8"), name).errors


def test_an_applications_config_is_named_as_such(check):
    verdict = check(public("deepstream/not-nvinfer-app-config.yml").read_bytes(), name="app.yml")
    assert verdict.status == 2
    assert "not an nvinfer config, but one for deepstream-app" in verdict.output
