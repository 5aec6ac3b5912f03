"""Bindings that are worked out from the graph, held to real engines and to ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace
from support import machine, recordings, replay, zoo
from support.faulty_models import MODELS, PLANTED
from support.graphs import DETECTORS, constant
from support.nodes import SCALAR, ones
from support.recordings import FULL, RTX
from support.zoo import Spec

from pytest_trt.facts.base import UNKNOWN, RunError, UsageError
from pytest_trt.facts.build import Recipe
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.files import snapshots
from pytest_trt.graph.bindings.derive import derive
from pytest_trt.rules.contract.changes import compare, keep_known, unverified
from pytest_trt.runtime.build import build
from pytest_trt.runtime.host import Host
from pytest_trt.trtexec import parse_flags

MAJOR = {RTX: 1, FULL: 8}


@pytest.fixture
def derived(tmp_path):
    def run(spec, major=None, flags=None, has_plugins=False):
        options = parse_flags(spec.flags if flags is None else flags)
        return derive(spec.save(tmp_path / "m.onnx"), options, major, has_plugins=has_plugins)

    return run


def built_on_the_gpu():
    for recording in (RTX, FULL):
        for name, answers in recordings.read(recording).items():
            loaded = answers.get("load", [{}])[0].get("type") == "Loaded"
            if loaded and name in MODELS and name not in (*PLANTED, "implicit-batch"):
                yield recording, name


@pytest.mark.parametrize(("recording", "name"), list(built_on_the_gpu()))
def test_no_known_field_differs_from_the_built_engines(derived, recording, name):
    spec = MODELS[name]
    found = derived(spec, MAJOR[recording], spec.flags_for(recordings.library(recording), False))
    graph = replace(found.bindings.contract, output_order="known" if found.ordered else "unknown")
    engine = replay.reply(name, "load", recording).bindings.contract
    assert compare(engine, graph) == compare(graph, engine) == []
    assert keep_known(engine, graph) == engine
    if recording == RTX or "Reduce" not in spec.graph:
        assert not any(UNKNOWN in tensor.observed_shape for tensor in graph.tensors)


def test_both_releases_are_covered_by_many_models():
    pairs = list(built_on_the_gpu())
    for recording in (RTX, FULL):
        assert len({MODELS[name].graph for each, name in pairs if each == recording}) >= 30


@pytest.mark.parametrize("name", DETECTORS)
def test_types_and_sizes_are_those_that_onnx_runtime_gives(derived, tmp_path, name):
    contract = derived(DETECTORS[name]).bindings.contract
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    types = {"FLOAT": "float32", "INT64": "int64"}
    for point in POINTS:
        feed = {
            name: np.random.RandomState(0).random(sizes).astype(types[contract.inputs[name].dtype])
            for name, sizes in contract.request_at(0, point).items()
        }
        for tensor, array in zip(contract.outputs.values(), session.run(None, feed), strict=True):
            sizes = zip(tensor.range(0).at(point), array.shape, strict=True)
            assert all(size in (-1, real) for size, real in sizes)
            assert types[tensor.dtype] == array.dtype


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nms", [(-1, 3), (-1, 4)]),
        ("nonzero", [(2, -1)]),
        ("roi-align", [(-1, 2, 3, 3)]),
        ("scatter", [(-1, 4)]),
        ("top-k", [(-1, 5), (-1, 5)]),
    ],
)
def test_only_what_varies_is_dynamic(derived, name, expected):
    outputs = derived(DETECTORS[name]).bindings.contract.outputs.values()
    assert [tensor.observed_shape for tensor in outputs] == expected


@pytest.mark.parametrize(("major", "dtype"), [(None, "INT64"), (10, "INT64"), (8, "INT32")])
def test_tensorrt_8_has_no_int64(derived, major, dtype):
    assert derived(DETECTORS["nonzero"], major).bindings.contract.outputs["y"].dtype == dtype


def test_formats_and_types_follow_the_flags(derived):
    flags = f"{zoo.BATCH} --fp16 --inputIOFormats=fp16:chw --outputIOFormats=fp32:chw+chw32"
    x, y = derived(zoo.relu(flags)).bindings.contract.tensors
    assert (x.dtype, x.format, y.dtype, y.format) == ("HALF", "LINEAR", "FLOAT", UNKNOWN)
    with pytest.raises(UsageError, match="would do nothing"):
        derived(zoo.relu(flags), 11)


class TestPlugins:
    @staticmethod
    def spec(output, operator="Decode_TRT"):
        return Spec(f"(float[N,3] x) => ({output} y) {{ y = {operator}(x) }}", zoo.BATCH)

    def test_the_declared_shape_is_taken(self, derived):
        y = derived(self.spec("float[N,7]")).bindings.contract.outputs["y"]
        assert (y.shape, y.range(0).max) == ((-1, 7), (4, 7))

    def test_a_size_that_nothing_tells_is_unknown(self, derived):
        contract = derived(self.spec("float[N,K]")).bindings.contract
        assert contract.outputs["y"].observed_shape == (-1, UNKNOWN)
        assert unverified(contract) == ["the sizes of axes [1] of y are unknown"]

    def test_a_rank_is_never_guessed(self, derived):
        with pytest.raises(RunError, match="how many axes y has"):
            derived(self.spec("float[]"))

    def test_any_name_can_be_of_the_users_own_library(self, derived):
        spec = self.spec("float[N,7]", "Decode")
        assert derived(spec, has_plugins=True).bindings.contract.outputs["y"].shape == (-1, 7)
        with pytest.raises(RunError, match="no operator of ONNX, and no plugin"):
            derived(spec)


@pytest.mark.parametrize(
    ("graph", "weights", "words"),
    [
        ("(float[2,3] x) => (float[2,5] y) { y = MatMul(x, w) }", (4, 5), "MatMul"),
        ("(float[2,3] x) => (float[2,5] y) { y = Gemm(x, w) }", (4, 5), "Gemm"),
        ("(float[1,3,8,8] x) => (float[1,2,8,8] y) { y = Conv(x, w) }", (2, 4, 1, 1), "channels"),
        ("(float[1,3,2,2] x) => (float[1,2,H,W] y) { y = Conv(x, w) }", (2, 3, 3, 3), "larger"),
        (
            "(float[2] x) => (uint8[2] y) { s = Constant<value = float {0.1}>()"
            " z = Constant<value = uint8 {128}>() y = QuantizeLinear(x, s, z) }",
            None,
            "zero point",
        ),
        ("(float[2] x, int32[2] z) => (float[2] y) { y = Add(x, z) }", None, "Add"),
        (
            f"(float[6] x) => (float[4] y) {{ s = {constant(4)} y = Reshape(x, s) }}",
            None,
            "reshape",
        ),
        ("(int16[2] x) => (int16[2] y) { y = Identity(x) }", None, "INT16"),
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", None, "z, which nothing gives"),
        ("(float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }", None, "depends on itself"),
        ("(float[2] x) => (float[2] y) { a = Neg(x) }", None, "Nothing gives the output y"),
        ("(float[] x) => (float[] y) { y = Neg(x) }", None, "needs its rank"),
    ],
)
def test_a_broken_model_is_refused(derived, graph, weights, words):
    with pytest.raises(RunError, match=words):
        derived(Spec(graph, weights=weights))


BEYOND_ONNX = {
    "a signal of two axes": Spec(
        f"""(float[1,40] x) => (float[1,7,5,2] y) {{
            s = {SCALAR(5)} w = {ones(8)} n = {SCALAR(8)} y = STFT(x, s, w, n)
        }}""",
        opset=17,
    ),
    "retired operators": Spec(
        """(float[N,3,4,4] x) => (float[N,3,4,4] y) {
            a = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)
            y = ScaledTanh<alpha = 0.5, beta = 2.0>(a)
        }""",
        zoo.shapes("x:1x3x4x4", "x:2x3x4x4", "x:4x3x4x4"),
        opset=9,
    ),
    "a range of vectors": Spec(
        f"""(float[3] x) => (float[3] y) {{
            z = {constant(0)} o = {constant(1)} n = Shape(x) r = Range(z, n, o) y = Gather(x, r)
        }}"""
    ),
    "a range up to an ArgMax": Spec(
        f"""(int64[1,8] x) => (int64[K] y) {{
            z = {SCALAR(0)} o = {SCALAR(1)} a = ArgMax<axis = 1, keepdims = 0>(x)
            s = Squeeze(a) y = Range(z, s, o)
        }}"""
    ),
    "an input that is an output": Spec(
        "(float[N,3] x) => (float[N,3] y, float[N,3] x) { y = Relu(x) }",
        zoo.shapes("__x:1x3", "__x:2x3", "__x:4x3"),
    ),
    "a repeated output": Spec(
        "(float[2] x) => (float[2] y, float[2] z, float[2] y) { y = Relu(x) z = Tanh(x) }"
    ),
}


@machine.needs_rtx
@pytest.mark.parametrize("name", BEYOND_ONNX)
def test_what_the_parser_takes_has_the_parsers_bindings(derived, tmp_path, name):
    graph = derived(spec := BEYOND_ONNX[name]).bindings.contract
    host, recipe = Host(pytest.importorskip("tensorrt_rtx")), Recipe(parse_flags(spec.flags))
    network = build(host, tmp_path / "m.onnx", recipe, tmp_path / "m.plan").bindings.contract
    assert [t.name for t in graph.tensors] == [t.name for t in network.tensors]
    assert compare(network, graph) == compare(graph, network) == []


def test_a_point_that_the_graph_cannot_take_is_named(derived):
    (bad,) = derived(MODELS["contradictory"]).bad_points
    assert (bad.point, bad.shapes) == ("max", {"x": (4, 3), "z": (8, 3)})


def test_large_weights_are_not_read(tmp_path):
    """The weights are a hole in a sparse file, larger than this machine's memory."""
    size = 1 << 19
    path = Spec(f"(float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}").save(
        tmp_path / "m.onnx"
    )
    model = onnx.load(path)
    weights = model.graph.initializer.add(name="w", data_type=1, dims=[size, size], data_location=1)
    weights.external_data.add(key="location", value="m.data")
    path.write_bytes(model.SerializeToString())
    with (tmp_path / "m.data").open("wb") as stream:
        stream.truncate(4 * size * size)
    found = derive(path, parse_flags(""), None, has_plugins=False)
    assert (found.bindings.contract.outputs["y"].shape, found.nan_weights) == ((1, size), None)


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_agrees_with_this_gpus_engine(derived, pytester, command, name):
    machine.require("full TensorRT")
    spec, major = DETECTORS[name], int(machine.installed().version.partition(".")[0])
    spec.save(pytester.path / "m.onnx")
    verdict = command("snapshot", "m.onnx", f"--build={spec.flags}", "-o", "m.json")
    if verdict.errors == ["build-failed"]:
        pytest.skip("this TensorRT does not build it")
    assert verdict.status == 0, verdict.output
    found = derived(spec, major)
    graph = replace(found.bindings.contract, output_order="known" if found.ordered else "unknown")
    assert compare(snapshots.read(pytester.path / "m.json", ""), graph) == []
