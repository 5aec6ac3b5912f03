"""Settings that ask for less than they did."""

import msgspec
import pytest
from support.history import TOML

from pytest_trt.gate.against.settings import weakenings
from pytest_trt.settings.project import ModelSettings


def weakened(old, new):
    before, after = (msgspec.toml.decode(text, type=ModelSettings) for text in (old, new))
    return [str(each) for each in weakenings(before, after)]


REFERENCE = 'reference = "m.onnx"\n'
DATASET = 'dataset = {{ samples = "{}", metric = "a.py:top1", max-drop = {} }}'.format
TARGETS = 'target = [{{ tensorrt = "{}" }}, {{ tensorrt = "{}" }}]'.format
WEAKER = [
    ('onnx = "m.onnx"', 'engine = "m.engine"', "onnx: m.onnx -> none"),
    ('engine = "e"\nonnx = "m.onnx"', 'engine = "e"', "onnx: m.onnx -> none"),
    ('source = "a.py:load"', "", "source: a.py:load -> none"),
    (DATASET("val", 0.01), "", "dataset: val -> none"),
    (DATASET("val", 0.01), DATASET("easy", 0.01), "dataset.samples: val -> easy"),
    (DATASET("val", 0.01), DATASET("val", 0.02), "dataset.max-drop: 0.01 -> 0.02"),
    ('script = "build.sh"', "", "script: build.sh -> none"),
    ('triton = "c.pbtxt"', "", "triton: c.pbtxt -> none"),
    ('deepstream = "c.txt"', "", "deepstream: c.txt -> none"),
    ('samples = "s"', "", "samples: s -> none"),
    (REFERENCE, "", "reference: m.onnx -> none"),
    (
        REFERENCE,
        'reference = { path = "m.onnx", points = ["min"] }',
        "reference.points: [min, opt, max] -> [min]",
    ),
    ("accepts = [{ x = [8] }, { x = [1] }]", "accepts = [{ x = [1] }]", "accepts: x [8] -> none"),
    ('target.tensorrt = "10.3"', "", "target.tensorrt: 10.3 -> none"),
    ('target.tensorrt = "10.3"', 'target.tensorrt = "10.x"', "target.tensorrt: 10.3 -> 10.x"),
    ('target.compute-capability = "8.7"', "", "target.compute-capability: 8.7 -> none"),
    (TARGETS("8.5", "10.3"), 'target.tensorrt = "10.3"', "target: trt8.5 and trt10.3 -> trt10.3"),
    (TARGETS("8.5", "10.3"), TARGETS("10", "8.5"), "target.tensorrt: 10.3 -> 10"),
    ('callers = ["src", "a.py"]', 'callers = ["src"]', "callers: a.py -> none"),
    ('callers = ["src/*.cpp"]', 'callers = ["src/a.cpp"]', "callers: src/*.cpp -> none"),
    ('callers = ["s/**/*.h"]', 'callers = ["s/*/*.h"]', "callers: s/**/*.h -> none"),
    ('budget.startup = "1s"', 'budget.startup = "2s"', "budget.startup: 1s -> 2s"),
    ('budget.host-memory = "+5%"', "", "budget.host-memory: +5% -> none"),
    ('tactics = "replay"', 'tactics = "compare"', "tactics: replay -> compare"),
    ("batch-consistency = true", "", "batch-consistency: true -> false"),
    ("repeatability = true", 'repeatability = "close"', "repeatability: true -> close"),
    ("guard-bytes = true", "guard-bytes = false", "guard-bytes: true -> false"),
    ("sweep = true", "sweep = 1", "sweep: 16 -> 1"),
    ("sweep = 1", "", "sweep: 1 -> false"),
    ("sweep = true", "sweep.multiple-of.x = [1, 8]", "sweep.multiple-of.x: [1, 1] -> [1, 8]"),
    ("", 'kernels = "generic"', "kernels: none -> generic"),
    ("inputs.x = {min=0, max=9}", "inputs.x = {min=0, max=0}", "inputs.x: 0..9 -> 0..0"),
    ("inputs.x = {min=0, max=9}", "inputs.x = {min=5, max=20}", "inputs.x: 0..9 -> 5..20"),
    ("inputs.x = {min=0, max=9}", "", "inputs.x: 0..9 -> none"),
    (REFERENCE, REFERENCE + "inputs.x = {min=0, max=0}", "inputs.x: none -> 0..0"),
    ("batch-consistency = true", 'batch-consistency = ["x"]', "batch-consistency: true -> [x]"),
    (
        'batch-consistency = ["x", "z"]',
        'batch-consistency = ["x"]',
        "batch-consistency: [x, z] -> [x]",
    ),
    (
        "serving.contexts = 2",
        "serving.contexts = 2\noutputs.y.absolute = 9.0",
        "outputs.y.absolute: none -> 9.0",
    ),
    ("", "outputs.y.non-finite = true", "outputs.y.non-finite: false -> true"),
    ("", "outputs.y.partly-written = true", "outputs.y.partly-written: false -> true"),
    ("serving.cuda-graph = true", "", "serving.cuda-graph: true -> false"),
    ("serving.contexts = 4", "serving.contexts = 2", "serving.contexts: 4 -> 2"),
    ("serving.contexts = 4", "serving.contexts = true", "serving.contexts: 4 -> true"),
    ('serving.refit = "w.onnx"', "", "serving.refit: w.onnx -> none"),
    (
        'serving.weight-streaming = "50%"',
        'serving.weight-streaming = "80%"',
        "serving.weight-streaming: 50% -> 80%",
    ),
    ('budget.throughput = "9/s"', 'budget.throughput = "5/s"', "budget.throughput: 9/s -> 5/s"),
    ('budget.throughput = "-5%"', 'budget.throughput = "-9%"', "budget.throughput: -5% -> -9%"),
    ('budget.file-size = "1MiB"', "", "budget.file-size: 1MiB -> none"),
    ('budget.file-size = "1MB"', 'budget.file-size = "1MiB"', "budget.file-size: 1MB -> 1MiB"),
    (
        'budget.latency-p99 = ["3ms", "+5%"]',
        'budget.latency-p99 = "2ms"',
        "budget.latency-p99: [3ms, +5%] -> 2ms",
    ),
    (
        'budget.precisions.FP32 = "10%"',
        'budget.precisions.float = "20%"',
        "budget.precisions: FP32 10% -> float 20%",
    ),
    *(
        (REFERENCE + old, REFERENCE + new, said)
        for old, new, said in [
            ("", 'precision = "INT8"', "precision: none -> INT8"),
            ('precision = "FP32"', 'precision = "FP16"', "precision: FP32 -> FP16"),
            ("", "outputs.y.compare = false", "outputs.y.compare: true -> false"),
            ("", "outputs.y.outliers = 0.5", "outputs.y.outliers: 0 -> 0.5"),
            ("", "outputs.y.absolute = 9.0", "outputs.y.absolute: none -> 9.0"),
            (
                "outputs.y.relative = 0.1",
                "outputs.y.relative = 0.2",
                "outputs.y.relative: 0.1 -> 0.2",
            ),
            ("outputs.y.cosine = 0.9", "outputs.y.cosine = 0.8", "outputs.y.cosine: 0.9 -> 0.8"),
            ("outputs.y.top-k = 5", "outputs.y.top-k = 1", "outputs.y.top-k: 5 -> 1"),
            (
                "outputs.y = { absolute = 0.1, top-k = 1 }",
                "outputs.y.top-k = 1",
                "outputs.y.absolute: 0.1 -> none",
            ),
        ]
    ),
]
NO_WEAKER = [
    ('target.tensorrt = "10.3"', 'target.tensorrt = "10.8"'),
    ('target.tensorrt = "10"', 'target.tensorrt = "10.x"'),
    ("accepts = [{ x = [8] }]", "accepts = [{ x = [8], z = [1] }]"),
    ('budget.file-size = "1MiB"', 'budget.file-size = ["1024KiB", "+5%"]'),
    ("sweep = true", "sweep = { shapes = 16, seed = 3 }"),
    ("", REFERENCE + 'precision = "FP16"\noutputs.y.absolute = 9.0'),
    (REFERENCE, REFERENCE + 'precision = "FP32"'),
    (
        REFERENCE + "outputs.y.relative = 0.2",
        REFERENCE + "outputs.y = { relative = 0.1, cosine = 0.9 }",
    ),
    ("", "inputs.x = { min = 0, max = 255 }"),
    ("inputs.x = { min = 0, max = 9 }", "inputs.x = { min = -1, max = 9 }"),
    ("", 'batch-consistency = ["x"]'),
    ('batch-consistency = ["x"]', "batch-consistency = true"),
    ("serving.contexts = 2", "serving.contexts = 4"),
    ('serving.weight-streaming = "80%"', 'serving.weight-streaming = "50%"'),
    ('budget.throughput = "5/s"', 'budget.throughput = "9/s"'),
]


class TestWeakening:
    @pytest.mark.parametrize(("old", "new", "said"), WEAKER)
    def test_a_setting_that_asks_for_less(self, old, new, said):
        assert weakened(old, new) == [said]
        assert weakened(old, old) == weakened(new, new) == []

    @pytest.mark.parametrize(("old", "new"), NO_WEAKER)
    def test_one_that_does_not(self, old, new):
        assert weakened(old, new) == []

    def test_every_setting_has_been_thought_of(self):
        judged = {said.partition(":")[0].partition(".")[0] for _, _, said in WEAKER}
        keys = {member.encode_name for member in msgspec.structs.fields(ModelSettings)}
        free = {"engine", "build", "plugins", "allow-host-code", "labels", "depends"}
        assert keys - judged == {*free, "command"}  # checks/test_command.py has that one.

    def test_a_model_that_becomes_its_own_reference(self, history):
        settings = '[models.m]\n[models.o]\nonnx = "o.onnx"\nreference = "{}"'.format
        history.engine(), history.write(TOML, settings("original.onnx")), history.release()
        history.write(TOML, settings("o.onnx"))
        assert history.judge().errors == ["gate-weakened"]

    @pytest.mark.parametrize(
        ("old", "new", "changes"),
        [
            ("", "reference = false", ["reference: o.onnx -> none"]),
            ("", "outputs.y.absolute = 9", ["outputs.y.absolute: none -> 9.0"]),
            ('reference = "golden"', "", ["reference: golden -> o.onnx"]),
            ('reference = "o.onnx"', "", []),
            ("reference = false", "", []),
        ],
    )
    def test_the_default_reference_counts(self, history, old, new, changes):
        settings = '[models.m]\n[models.o]\nonnx = "o.onnx"\n{}'.format
        history.engine(), history.write(TOML, settings(old)), history.release()
        history.write(TOML, settings(new))
        found = history.judge().data["findings"]
        assert [each["change"] for each in found if each["rule"] == "gate-weakened"] == changes

    def test_it_fails_until_a_waiver_names_it(self, released):
        history = released("[models.m]\naccepts = [{ x = [32, 84] }]\nsweep = 9")
        history.write(TOML, "[models.m]\n\nsweep = 2")
        assert history.run().status == 0
        verdict = history.judge()
        places = [(f["rule"], f["file"], f["line"]) for f in verdict.data["findings"]]
        assert (verdict.status, places[1:]) == (1, [("gate-weakened", TOML, 3)])
        history.paste(verdict)
        assert set(history.judge().rules("warning")) == {"waiver-added"}
        assert history.judge().status == 0

    def test_the_whole_file_is_deleted(self, released):
        history = released("models.m.guard-bytes = true")
        (history.path / TOML).unlink()
        assert history.judge().errors == ["gate-weakened"]

    def test_a_model_that_this_job_does_not_check(self, released):
        history = released("models.n.guard-bytes = true")
        history.write(TOML, "[models.n]")
        assert history.judge().finding("gate-weakened")["model"] == "n"

    def test_a_wrong_key_at_the_ref_can_be_fixed(self, released):
        history = released()
        history.write(TOML, '[models.m]\nswep = 2\nbudget.file-size = "big"\nguard-bytes = true')
        history.git.commit()
        history.write(TOML, "")
        assert history.judge().finding("gate-weakened")["change"] == "guard-bytes: true -> false"

    @pytest.mark.parametrize(
        ("old", "new"),
        [("", 'rules.dimension-changed = "info"'), ('rules.profile-opt-changed = "error"', "")],
    )
    def test_a_lowered_level(self, released, old, new):
        history = released(old)
        history.write(TOML, new)
        verdict = history.judge()
        assert verdict.errors == ["gate-weakened"]
        history.paste(verdict)
        assert history.judge().status == 0

    def test_the_first_configuration_weakens_nothing(self, history):
        history.git.commit()
        history.engine()
        history.write(TOML, 'rules.tensor-reordered = "info"\nmodels.m.kernels = "generic"')
        assert history.judge().errors == []

    @pytest.mark.parametrize(
        ("old", "new", "errors"),
        [("a.onnx", "b.onnx", 0), ("a.onnx", "golden", 1), ("a.engine", "b.engine", 1)],
    )
    def test_another_reference(self, released, old, new, errors):
        history = released(f'models.m.reference = "{old}"')
        history.write(TOML, f'models.m.reference = "{new}"')
        assert history.judge().errors == ["gate-weakened"] * errors


@pytest.mark.parametrize(
    ("old", "new", "weaker"),
    [
        ({"serving": {"cuda-graph": True, "refit": "w.onnx"}}, {}, ["cuda-graph", "refit"]),
        ({"serving": {"contexts": 4}}, {"serving": {"contexts": 2}}, ["contexts"]),
        ({"serving": {"contexts": 4}}, {"serving": {"contexts": True}}, ["contexts"]),
        ({"serving": {"contexts": 2}}, {"serving": {"contexts": 4, "cuda-graph": True}}, []),
        (
            {"serving": {"weight-streaming": "9%"}},
            {"serving": {"weight-streaming": "10%"}},
            ["weight-streaming"],
        ),
        ({"budget": {"throughput": "500/s"}}, {"budget": {"throughput": "400/s"}}, ["throughput"]),
        ({"budget": {"throughput": "-5%"}}, {"budget": {"throughput": "-9%"}}, ["throughput"]),
        ({"budget": {"throughput": "500/s"}}, {"budget": {"throughput": "600/s"}}, []),
        ({"target": {"platform": "linux-aarch64"}}, {}, ["platform"]),
    ],
)
def test_settings_that_ask_for_less(old, new, weaker):
    found = weakenings(*(msgspec.convert(each, ModelSettings) for each in (old, new)))
    assert [each.keys[-1] for each in found] == weaker


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", TARGETS("8.5", "10.3")),
        ('target.tensorrt = "8.5"', TARGETS("10.3", "8.5")),
        (TARGETS("8.5", "10.3"), TARGETS("10.3", "8.5")),
        (TARGETS("8.5", "10.3"), TARGETS("8.6", "10.8")),
        ('callers = ["src/a.cpp", "src/*.h"]', 'callers = ["./src/"]'),
        ('callers = ["src/a.cpp", "src/x/*.cpp"]', 'callers = ["src/**/*.cpp"]'),
    ],
)
def test_more_targets_newer_ones_and_wider_patterns_are_not_weaker(old, new):
    assert weakened(old, new) == []
