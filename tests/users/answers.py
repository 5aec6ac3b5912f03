"""The assertions about answers and costs, as users write them. Each needs a GPU."""

import numpy as np
import pytest
from support import machine
from support.faulty_models import MODELS, PLANTED

import pytest_trt as trt


@pytest.fixture
def load(trt_builder, tmp_path):
    def build(name):
        spec = MODELS[name]
        machine.require(spec.needs)
        flags = spec.flags_for(machine.installed())
        return trt_builder.build(spec.save(tmp_path / f"{name}.onnx"), flags).load()

    return build


def test_references(load, tmp_path):
    pair, swapped = load("pair"), load("swapped")
    x = np.linspace(-3, 3, 24, dtype=np.float32).reshape(3, 8)
    with pair.create_context() as context:
        np.savez(tmp_path / "golden.npz", **context.run(x=x))
        trt.assert_matches_reference(context, tmp_path / "pair.onnx")
    for reference in (tmp_path / "pair.onnx", tmp_path / "golden.npz", pair.path):
        trt.assert_matches_reference(pair, reference, {"x": x})
        with pytest.raises(AssertionError, match="It matches b instead"):
            trt.assert_matches_reference(swapped, reference, {"x": x})
    trt.assert_matches_reference(swapped, tmp_path / "pair.onnx", absolute=10)
    with pytest.raises(trt.InputError, match="float64"):
        trt.assert_matches_reference(pair, pair.path, {"x": x.astype(float)})


def test_a_build_tells_its_precision(load, tmp_path):
    trt.assert_matches_reference(load("rounds"), MODELS["exact"].save(tmp_path / "e.onnx"))


def test_batches(load):
    trt.assert_batch_consistent(load("pair"), {"x": np.eye(8, dtype=np.float32)[:1]})
    with pytest.raises(AssertionError, match="batch-inconsistent"):
        trt.assert_batch_consistent(load("empty-at-four"))


def test_the_sweep(load):
    trt.assert_sweep(load("needs-even"), multiple_of={"x": [2]})
    faulty = load("fails-at-three")
    with pytest.raises(AssertionError, match=r"replay=\{'x': \(3, 3\)\}"):
        trt.assert_sweep(faulty)
    with pytest.raises(AssertionError, match="output-not-finite"):
        trt.assert_sweep(faulty, replay={"x": (8, 3)})


def test_an_assertion_with_nothing_to_verify_says_so(load):
    engine = load("one-row")
    with pytest.warns(pytest.PytestWarning, match="no profile takes a batch"):
        trt.assert_batch_consistent(engine)
    with pytest.warns(pytest.PytestWarning, match="one fixed shape"):
        trt.assert_sweep(engine)


@pytest.mark.parametrize(
    ("assertion", "fault", "rule"),
    [
        (trt.assert_repeatable, "keeps-state", "not-repeatable"),
        (trt.assert_stays_in_bounds, "overruns", "buffer-overrun"),
    ],
)
def test_faults_in_the_runtime(load, trt_builder, monkeypatch, assertion, fault, rule):
    with load("two-profiles").create_context(1) as context:
        assertion(context)
        assert context.profile == 1
    engine, contexts = load("relu"), trt_builder.trt.IExecutionContext
    for method in ("execute_async_v3", "get_tensor_shape"):
        monkeypatch.setattr(contexts, method, vars(contexts)[method])  # To be restored.
    planted = {}
    exec(PLANTED[fault], planted)
    planted["pytest_trt_prepare_runtime"](trt_builder.trt)
    with pytest.raises(AssertionError, match=rule):
        assertion(engine)


def test_one_kind_of_kernel(load):
    machine.require("TensorRT-RTX")
    engine = load("relu")
    trt.assert_repeatable(engine, kernels="generic")
    (p50, _) = trt.assert_within_budget(engine, latency_p50="1s", kernels="generic")
    assert "on generic kernels" in p50.method
    with pytest.raises(trt.UsageError, match="neither"):
        trt.assert_sweep(engine, kernels="lazy")


def test_budgets(load):
    engine = load("heavy")
    figures = trt.assert_within_budget(engine, device_memory="2GiB", latency_p50="1s")
    assert [figure.value > 0 for figure in figures] == [True] * 4
    with pytest.raises(AssertionError, match=r"(?s)file-size is.*latency-p50"):
        trt.assert_within_budget(engine, file_size="1kB", latency_p50="10us")
    with pytest.raises(trt.UsageError, match="needs baseline="):
        trt.assert_within_budget(engine, latency_p50="+5%")
    trt.assert_within_budget(load("dense-fp16"), precisions={"FP32": "50%"})


def test_an_error_that_is_not_the_engines_is_not_an_assertion_error(load):
    engine = load("relu")
    engine.close()
    with pytest.raises(trt.RunError, match="closed"):
        trt.assert_within_budget(engine, precisions={"FP32": "100%"})
