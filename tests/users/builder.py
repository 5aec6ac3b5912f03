"""`trt_builder`, as a user would test with it. It runs with a GPU and, in part, without."""

import os
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import machine, zoo

from pytest_trt import BuildOptions, RunError, UnsupportedError, UsageError, assert_bindings
from pytest_trt.runtime import progress

PROFILES = [{"x": ([1, 3], [2, 3], [4, 3])}, {"x": ([5, 3], [8, 3], [16, 3])}]


@pytest.fixture
def model(tmp_path):
    return zoo.Spec("(float[N,3] x) => (float[N,3] y) { y = Add(x, x) }").save(tmp_path / "m.onnx")


@pytest.fixture
def rtx(trt_builder):
    if trt_builder.trt.__name__ != "tensorrt_rtx":
        pytest.skip("needs TensorRT-RTX")


def test_a_line_and_typed_options_give_one_engine(trt_builder, model):
    typed = trt_builder.build(model, profiles=PROFILES, memory_pools={"WORKSPACE": 1 << 30})
    flags = f"{zoo.profiles(zoo.BATCH, zoo.LARGE_BATCH)} --memPoolSize=workspace:1G"
    pasted = trt_builder.build(str(model), flags)
    assert (typed.cached, pasted.cached, pasted.path) == (False, True, typed.path)
    assert typed.config.settings == {"workspace_limit": 1 << 30}
    assert typed.config.optimization_profile_count == typed.bindings.profile_count == 2


def test_a_function_with_a_shape_input(trt_builder):
    trt = trt_builder.trt

    def fill(network):
        x = network.add_input("x", trt.float32, (6,))
        shuffle = network.add_shuffle(network.add_unary(x, trt.UnaryOperation.NEG).get_output(0))
        shuffle.set_input(1, network.add_input("size", trt.int32, (2,)))
        shuffle.get_output(0).name = "y"
        network.mark_output(shuffle.get_output(0))

    built = trt_builder.build(fill, profiles=[{"size": ([2, 3], [2, 3], [2, 3])}])
    assert built.bindings.tensor("size").is_shape_tensor
    with built.load().create_context() as context:
        y = context.run(x=np.arange(6, dtype=np.float32), size=np.array([2, 3], np.int32))["y"]
    assert y.tolist() == [[0, -1, -2], [-3, -4, -5]]


def test_external_data_is_part_of_the_key(trt_builder, tmp_path):
    path = zoo.Spec(zoo.DENSE, weights=(256, 256)).save(tmp_path / "m.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="poids é.bin")
    assert [trt_builder.build(path).cached for _ in range(2)] == [False, True]
    (tmp_path / "poids é.bin").write_bytes(np.eye(256, dtype=np.float32).tobytes())
    built = trt_builder.build(path)
    assert not built.cached
    (tmp_path / "poids é.bin").unlink()
    with pytest.raises(RunError, match="poids"):
        trt_builder.build(path)
    x = np.ones((2, 256), np.float32)
    np.testing.assert_array_equal(built.load().create_context().run(x=x)["y"], x)


def test_every_setting_is_read_back(trt_builder, model):
    newer = machine.provides(machine.installed(), "TensorRT 10")
    wanted = {"average_timing_iterations": 4, "profiling_verbosity": "DETAILED"}
    wanted |= {"optimization_level": 2, "max_aux_streams": 1} if newer else {}
    options = BuildOptions(
        flags={"TF32": False}, tactic_sources={"JIT_CONVOLUTIONS": False}, **wanted
    )
    config = trt_builder.build(model, options, profiles=PROFILES).config
    assert {name: getattr(config, name) for name in wanted} == wanted
    assert config.settings == {
        "flags": ("-TF32",),
        "tactic_sources": ("-JIT_CONVOLUTIONS",),
        **wanted,
    }
    assert (config.workspace_limit, config.has_progress_monitor) == ("default", newer)
    assert config.engine_capability == "STANDARD"
    assert "profiling_verbosity=DETAILED" in str(config.summary())
    Path("builder-config.json").write_text(config.to_json())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, r"no shapes for x.*The inputs are x \[-1, 3\]"),
        ({"profiles": [{"y": ([1], [1], [1])}]}, r"y is not an input.*The inputs are x"),
        ({"profiles": [{"x": ([4, 3], [2, 3], [4, 3])}]}, "min <= opt <= max"),
        ({"profiles": {"x": [1, 3]}}, "one a profile"),
        ({"profiles": PROFILES, "optimisation_level": 1}, "unknown field"),
        ({"profiles": PROFILES, "profiling_verbosity": "loud"}, "profiling_verbosity"),
        ({"profiles": PROFILES, "optimization_level": 99}, "cannot honour optimization_level"),
        ({"profiles": PROFILES, "flags": {"FAST": True}}, "cannot honour the builder flag FAST"),
        ({"profiles": PROFILES, "memory_pools": {"WORKSPACE": -1}}, "cannot honour -1 bytes"),
        ({"profiles": PROFILES, "strict": True}, "No miss could fail|needs TensorRT 10"),
    ],
)
def test_options_that_cannot_work(trt_builder, model, changes, words):
    with pytest.raises(UsageError, match=words):
        trt_builder.build(model, **changes)


def test_a_parser_error_names_the_node(trt_builder, tmp_path):
    spec = zoo.Spec('(float[2] x) => (float[2] y) { ["odd one"] y = Frobnicate(x) }')
    with pytest.raises(RunError, match=r"(?s)node 0\b.*Frobnicate"):
        trt_builder.build(spec.save(tmp_path / "m.onnx"))


def test_numpy_shapes_and_tensorrts_enums(trt_builder, model):
    flags = {trt_builder.trt.BuilderFlag.TF32: False}
    built = trt_builder.build(model, options="", flags=flags, profiles=[{"x": np.full((3, 2), 3)}])
    assert built.config.settings == {"flags": ("-TF32",)}


def test_save(trt_builder, model, tmp_path):
    with pytest.warns(pytest.PytestWarning, match="--saveEngine is not applied"):
        trt_builder.build(model, f"--optShapes=*:2x3 --saveEngine={tmp_path}/a/m.engine")
    assert not (tmp_path / "a").exists()
    built = trt_builder.build(model, "--optShapes=*:2x3", save_engine=tmp_path / "a/m.engine")
    assert (tmp_path / "a/m.engine").read_bytes() == built.path.read_bytes()
    assert_bindings(built.bindings, outputs={"y": ("float32", [2, 3])})


def test_progress_and_ctrl_c(trt_builder, model, monkeypatch):
    machine.require("TensorRT 10")
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0)
    lines = []

    def interrupt(line):
        lines.append(line)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        trt_builder.build(model, "--optShapes=x:7x3", progress=interrupt)
    assert 1 <= len(lines) <= 2
    assert not trt_builder.build(model, "--optShapes=x:7x3", progress=lines.append).cached
    assert len(lines) > 10
    assert "Building engine" in lines[-1]


@pytest.mark.usefixtures("rtx")
class TestOnRtx:
    @pytest.mark.parametrize(
        "flag",
        [
            "--fp16",
            "--best",
            "--vc",
            "--hardwareCompatibilityLevel=ampere+",
            "--useDLACore=0",
            "--memPoolSize=dlaSRAM:1",
        ],
    )
    def test_a_flag_that_would_do_nothing(self, trt_builder, model, flag):
        with pytest.raises(UsageError, match=r"would do nothing|cannot honour"):
            trt_builder.build(model, f"{zoo.BATCH} {flag}")

    def test_no_timing_cache_operation_pretends(self, trt_builder, trt_timing_cache, model):
        cache, key = trt_timing_cache, bytes(16)
        assert not cache.supported
        calls = [cache.serialize, cache.reset, cache.keys, cache.count, cache.key_bytes, cache.save]
        calls += [
            lambda: cache.combine(cache),
            lambda: cache.query(key),
            lambda: cache.update(key, 1),
        ]
        for call in calls:
            with pytest.raises(UnsupportedError, match="do nothing"):
                call()
        with pytest.warns(pytest.PytestWarning, match="was not used"):
            trt_builder.build(model, zoo.BATCH, timing_cache=cache)
        with pytest.raises(UnsupportedError, match="neither report nor replay"):
            trt_builder.build(model, zoo.BATCH, record_tactics=True)
