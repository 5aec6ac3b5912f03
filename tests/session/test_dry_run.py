"""Wrong settings that show with no GPU, against an ONNX model or an engine's snapshot."""

import numpy as np
import onnx
import pytest
from support import zoo
from support.contracts import engine, output, saved, tensor
from support.machine import needs_rtx
from support.plans import plan_bytes
from support.replay import stand_in

pytestmark = needs_rtx

POINTER = b"version https://git-lfs.github.com/spec/v1\n"
ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {
    "good": {"x": ROWS},
    "misnamed": {"X": ROWS},
    "double": {"x": ROWS.astype(float)},
    "long": {"x": np.ones((5, 3), np.float32)},
    "right-sample-good": {"y": ROWS},
    "other-sample-good": {"scores": ROWS},
    "wide-sample-good": {"y": np.ones((2, 4))},
}
MODELS = {
    "same": zoo.relu(),
    "fixed": zoo.relu("", "float[1,3]"),
    "needs-z": zoo.Spec(zoo.SUM),
    "gives-scores": zoo.Spec("(float[N,3] x) => (float[N,3] scores) { scores = Relu(x) }"),
    "stale-shape": zoo.Spec("(float[N,3] x) => (float[1,9] y) { y = Relu(x) }"),
}
GOLDEN = 'samples = "good.npz"\nreference = {{ path = "{}.npz", points = [] }}'.format


@pytest.fixture(params=["onnx", "engine"])
def check(request, pytester, gate):
    """Check a model from x [1..4, 3] to y, with the real worker."""
    folder = pytester.path
    for name, arrays in ARRAYS.items():
        np.savez(folder / f"{name}.npz", **arrays)
    for name, spec in MODELS.items():
        spec.save(folder / f"{name}.onnx")
    for name in ("pointer.onnx", "pointer.npz", "pointer.plan"):
        (folder / name).write_bytes(POINTER)
    (folder / "cut.onnx").write_bytes((folder / "same.onnx").read_bytes()[:40])
    (folder / "old.plan").write_bytes(plan_bytes())
    stand_in(folder / "m.engine", "relu")
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    zoo.relu().save(folder / "m.onnx")
    selection = [f"--trt-{request.param}=m.{request.param}", "--trt-gpu=optional"]

    def run(settings, *arguments):
        text = f'[models.m]\nbuild = "{zoo.BATCH}"\n{settings}'
        (folder / "pytest-trt.toml").write_text(text)
        return gate(*selection, *arguments)

    return run


# The settings, the rule that they break, and a part of the message.
# fmt: off
WRONG = [
    ('samples = "misnamed.npz"', "inputs-invalid", "X is not an input. Did you mean x?"),
    ('samples = "double.npz"', "inputs-invalid", "x is float32, and the array is float64"),
    ('samples = "long.npz"', "inputs-invalid", "x has shape [5, 3], and profile 0 takes"),
    ('samples = "pointer.npz"', "inputs-invalid", "Git LFS pointer"),
    ("inputs.X = { min = 0, max = 1 }", "inputs-invalid", "`inputs` names X"),
    ("inputs.x = { min = 0, max = 1e300 }", "inputs-invalid", "cannot hold"),
    ("outputs.Y.non-finite = true", "inputs-invalid", "`outputs` names Y"),
    ('batch-consistency = ["y"]', "inputs-invalid", "`batch-consistency` names y"),
    ("batch-consistency = true\ninputs.x = { min = 1, max = 1 }", "inputs-invalid", "Every row"),
    ("sweep.multiple-of.x = [2]", "inputs-invalid", "needs 2 numbers"),
    ("sweep.multiple-of.x = [8, 1]", "inputs-invalid", "a multiple of 8"),
    ("accepts = [{ x = [5, 3] }]", "shape-not-accepted", "x [5, 3]"),
    ('reference = "needs-z.onnx"', "reference-unusable", "It needs z"),
    ('reference = "gives-scores.onnx"', "reference-mismatch", "has no output y"),
    ('reference = "fixed.onnx"', "reference-unusable", "takes x as [1, 3], not as [2, 3]"),
    ('reference = "cut.onnx"', "reference-unusable", "cut short"),
    ('reference = "pointer.onnx"', "reference-unusable", "Git LFS pointer"),
    ('reference = "pointer.plan"', "reference-unusable", "Git LFS pointer"),
    ('reference = { path = "same.onnx", points = [] }', "reference-unusable", "needs `samples`"),
    ('reference = "same.onnx"\nsamples = "misnamed.npz"', "inputs-invalid", "X is not an input"),
    ('reference = "golden"', "baseline-missing", "golden/m-profile0-min.npz"),
    (GOLDEN("other"), "reference-mismatch", "has no output y"),
    (GOLDEN("wide"), "reference-mismatch", "has it as [2, 4]"),
]
RIGHT = [
    'samples = "good.npz"\nreference = "same.onnx"\nbatch-consistency = ["x"]\n'
    "inputs.x = { min = -1, max = 1 }\nsweep.multiple-of.x = [2, 1]\naccepts = [{ x = [4, 3] }]\n"
    "repeatability = true\nguard-bytes = true",
    'reference = "stale-shape.onnx"',
    'reference = { path = "fixed.onnx", points = ["min"] }',
    'reference = "old.plan"',
    GOLDEN("right"),
]
# fmt: on


@pytest.mark.parametrize(("settings", "rule", "words"), WRONG, ids=range(len(WRONG)))
def test_a_wrong_setting_is_one_failure(check, settings, rule, words):
    verdict = check(settings)
    assert (verdict.status, verdict.errors) == (1, [rule]), verdict.output
    assert words in verdict.finding(rule)["message"]


@pytest.mark.parametrize("settings", RIGHT, ids=range(len(RIGHT)))
def test_a_right_setting_is_still_not_verified(check, settings):
    verdict = check(settings)
    assert (verdict.rules(), verdict.data["verdict"]) == ([], "incomplete"), verdict.output
    passed = {id.partition("::")[2] for id in verdict.ids("passed")}
    assert passed in (
        {"file"},
        {"file", "build", "contract"},
        {"file", "build", "contract", "accepts"},
    )


def test_a_shape_to_replay(check):
    assert check("", "--trt-shapes=x:3x3").errors == []
    assert check("", "--trt-shapes=x:9x3").errors == ["inputs-invalid"]


def test_a_reference_whose_external_data_is_a_pointer(pytester, check):
    path = zoo.HEALTHY["detailed"].save(pytester.path / "ref.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="pointer.bin")
    (pytester.path / "pointer.bin").write_bytes(POINTER)
    message = check('reference = "ref.onnx"').finding("reference-unusable")["message"]
    assert "pointer.bin, which is a Git LFS pointer" in message


def test_a_hook_is_judged_by_what_it_gives_and_may_need_a_gpu(pytester, check):
    hook = "import numpy as np\ndef pytest_trt_inputs(shapes): {}".format
    pytester.makeconftest(hook("return {'X': np.ones(shapes['x'], 'f')}"))
    assert check("").errors == ["inputs-invalid"]
    pytester.makeconftest(hook("raise RuntimeError('no CUDA device is available')"))
    assert check("").errors == []


class TestEngine:
    @pytest.fixture
    def check(self, pytester, gate):
        stand_in(pytester.path / "m.engine", "pair")

        def run(settings, *arguments, **keywords):
            (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")
            return gate("--trt-engine=m.engine", "--trt-gpu=optional", *arguments, **keywords)

        return run

    def test_golden_files_from_a_gpu(self, check):
        assert check('reference = "golden"', "--trt-update", replay=True).errors == []
        assert check('reference = "golden"').errors == []
        other = 'reference = "golden"\ninputs.x = { min = 2, max = 3 }'
        assert check(other).errors == ["baseline-outdated"]

    def test_an_update_judges_no_file_that_it_would_replace(self, pytester, check):
        saved(
            engine(tensor("old", "1 3"), output("y", "1 3")), pytester.path / "trt-snapshots/m.json"
        )
        zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
        settings = 'reference = "golden"\ninputs.x = { min = 2, max = 3 }'
        assert check(settings, "--trt-onnx=m.onnx", "--trt-update").errors == []

    def test_it_cannot_replay_tactics(self, check):
        assert check('tactics = "replay"', "-k", "tactics").errors == ["unsupported"]
        assert check('tactics = "compare"', "-k", "tactics").errors == []

    @pytest.mark.parametrize(
        ("x", "y", "errors"),
        [("1..4 3", "1 3", ["unsupported"]), ("1..4000000000 3000", "1..4000000000 3", [])],
        ids=["no output has rows", "too large to make"],
    )
    def test_batches(self, pytester, check, x, y, errors):
        saved(engine(tensor("x", x), output("y", y)), pytester.path / "trt-snapshots/m.json")
        assert check("batch-consistency = true\ninputs.x = { min = 0, max = 1 }").errors == errors
