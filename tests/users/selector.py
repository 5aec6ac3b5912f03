"""The algorithm selector of TensorRT 8.5 to 10.7, as users' tests meet it."""

import pytest
from msgspec.structs import replace
from support import zoo

from pytest_trt import TacticRecorder, compare_tactics, read_tactics

MODEL = zoo.Spec(
    "(float[2,4,8,8] x) => (float[2,4,6,6] y) { c = Conv(x, w) y = Relu(c) }", weights=(4, 4, 3, 3)
)


@pytest.fixture
def model(tmp_path):
    return MODEL.save(tmp_path / "m.onnx")


def test_a_replay_repeats_a_tactic_that_the_builder_would_not_choose(trt_builder, model, tmp_path):
    trt, recorder = trt_builder.trt, TacticRecorder(tmp_path / "forced.json")
    trt_builder.build(model, "--avgTiming=1", record_tactics=tmp_path / "fastest.json")
    fastest = read_tactics(tmp_path / "fastest.json")
    chosen = {tactic.id for tactic in fastest.layers.values()}

    class AnyOther(trt.IAlgorithmSelector):
        def select_algorithms(self, context, choices):
            allowed = recorder.select_algorithms(context, choices)
            assert allowed == list(range(len(choices)))
            ids = [f"{choice.algorithm_variant.tactic % 2**64:#x}" for choice in choices]
            return [index for index in allowed if ids[index] not in chosen] or allowed

        def report_algorithms(self, contexts, choices):
            recorder.report_algorithms(contexts, choices)

    logger = trt_builder._host.log.logger
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
    assert parser.parse_from_file(str(model))
    config.algorithm_selector = AnyOther()
    assert builder.build_serialized_network(network, config) is not None

    forced = read_tactics(recorder.path)
    assert (forced, forced.method) == (recorder.record, "selector")
    assert [finding.rule for finding in compare_tactics(fastest, forced)] == ["tactic-changed"]
    assert compare_tactics(forced, trt_builder.build(model, replay_tactics=forced).tactics) == []

    bogus = {name: replace(tactic, id="0xbad") for name, tactic in forced.layers.items()}
    with pytest.warns(pytest.PytestWarning, match="were not replayed"):
        trt_builder.build(model, "--avgTiming=1", replay_tactics=replace(forced, layers=bogus))
