"""A change cannot approve itself, now or later."""

import json
import shutil

import msgspec
import pytest
from support import zoo

from pytest_trt.gate.against.settings import weakenings
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import MAX_BYTES, ModelSettings, Settings

TOML = "pytest-trt.toml"
M = "--trt-engine=m.engine"


def waiver(rule, model="m"):
    return f'[[waivers]]\nmodel = "{model}"\nrule = "{rule}"\nreason = "x"\nexpires = 2999-01-01\n'


@pytest.fixture
def released(history):
    def release(settings=""):
        history.engine()
        history.write(TOML, settings)
        history.release()
        return history

    return release


class TestWaivers:
    def test_a_printed_one_covers_its_change_and_no_later_one(self, released):
        history = released()
        history.engine(width=85)
        verdict = history.judge()
        assert verdict.finding("dimension-changed")["change"] == "axis 1: 84 -> 85, with y"
        history.paste(verdict)
        assert history.judge().status == 0
        history.git.commit()

        history.engine(width=7)
        verdict = history.judge()
        assert verdict.errors == ["dimension-changed"]
        assert "it is for another change" in verdict.output

    def test_one_without_a_change_counts_only_where_it_is_added_or_altered(self, released):
        history = released()
        history.engine(width=85)
        history.write(TOML, waiver("dimension-changed"))
        assert history.judge().status == 0
        history.git.commit()

        history.engine(width=7)
        assert history.run().status == 0  # With no ref, there is no telling.
        verdict = history.judge()
        assert verdict.errors == ["dimension-changed"]
        assert "an earlier change added it" in verdict.output
        history.write(TOML, waiver("dimension-changed").replace("2999", "2998"))
        assert history.judge().status == 0

    def test_moving_the_project_does_not_make_one_new(self, history, monkeypatch):
        history.engine("a/m.engine")
        history.write(f"a/{TOML}", waiver("dimension-changed"))
        history.release("--trt-engine=a")
        history.git("mv", "a", "b")
        history.engine("b/m.engine", width=7)
        assert history.judge("--trt-engine=b").errors == ["dimension-changed"]
        monkeypatch.chdir("b")
        assert history.judge().errors == ["dimension-changed"]

    def test_it_is_printed_for_pyproject_toml_too(self, history):
        history.engine()
        history.write("pyproject.toml", "[tool.pytest-trt]\n")
        history.release()
        history.engine(batch=8)
        history.paste(history.judge())
        assert history.judge().status == 0

    @pytest.mark.parametrize("name", ['a "b" \\ #1', "é\u200b\x7f\n", "##[error]", "😀"])
    def test_any_name_can_be_pasted(self, name):
        finding = RULES["output-removed"].finding("gone", tensor=name, change=name)
        (refused,) = Policy(merged=()).apply("m", [finding])
        text = refused.remedy.partition(f"{TOML}:\n")[2]
        assert "##[" not in text
        assert all(line.isprintable() for line in text.split("\n"))
        waivers = msgspec.toml.decode(text, type=Settings).waivers
        assert Policy(waivers=waivers, merged=waivers).apply("m", [finding])[0].waived

    def test_only_the_gates_own_rule_needs_no_model(self, released):
        history = released()
        history.write(TOML, waiver("dimension-changed").replace('model = "m"', ""))
        assert "waivers[0] needs the `model`" in history.run().output


def weakened(old, new):
    before, after = (msgspec.toml.decode(text, type=ModelSettings) for text in (old, new))
    return [str(each) for each in weakenings(before, after)]


REFERENCE = 'reference = "m.onnx"\n'
WEAKER = [
    ('onnx = "m.onnx"', 'engine = "m.engine"', "onnx: m.onnx -> none"),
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
    ('tactics = "replay"', 'tactics = "compare"', "tactics: replay -> compare"),
    ("batch-consistency = true", "", "batch-consistency: true -> false"),
    ("repeatability = true", 'repeatability = "close"', "repeatability: true -> close"),
    ("guard-bytes = true", "guard-bytes = false", "guard-bytes: true -> false"),
    ("sweep = true", "sweep = 1", "sweep: 16 -> 1"),
    ("sweep = 1", "", "sweep: 1 -> false"),
    ("sweep = true", "sweep.multiple-of.x = [1, 8]", "sweep.multiple-of.x: [1, 1] -> [1, 8]"),
    ("", 'kernels = "generic"', "kernels: none -> generic"),
    ("inputs.x = {min=0, max=9}", "inputs.x = {min=0, max=0}", "inputs.x: 0..9 -> 0..0"),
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
        assert keys - judged == {"engine", "build", "plugins", "allow-host-code", "labels"}

    def test_a_model_that_becomes_its_own_reference(self, history):
        settings = '[models.m]\n[models.o]\nonnx = "o.onnx"\nreference = "{}"'.format
        history.engine(), history.write(TOML, settings("original.onnx")), history.release()
        history.write(TOML, settings("o.onnx"))
        assert history.judge().errors == ["gate-weakened"]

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
        [("", 'rules.dimension-changed = "info"'), ('rules.snapshot-outdated = "error"', "")],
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


class TestBaselines:
    BUDGET = "trt-snapshots/baselines/m/h100/budget.json"

    @pytest.mark.parametrize("file", [BUDGET, "golden/m-profile0-max.npz", "golden/m-sample-a.npz"])
    def test_one_that_changes_needs_a_waiver_each_time(self, history, released, file):
        history.write(file, "[1]")
        released('models.m.reference = "golden"')
        history.write(file, "[2]")
        verdict = history.judge()
        assert (verdict.errors, verdict.finding("baseline-changed")["file"]) == (
            ["baseline-changed"],
            file,
        )
        history.paste(verdict)
        assert history.judge().status == 0
        history.git.commit()
        history.write(file, "[3]")
        assert history.judge().errors == ["baseline-changed"]
        (history.path / file).unlink()
        assert history.judge().errors == ["baseline-changed"]

    @pytest.mark.parametrize("moved_to", ["s/cat2.npz", "s/old/cat.npz", "cat.npz"])
    def test_a_sample_cannot_leave_its_golden_file_behind(self, history, released, moved_to):
        for file in ("s/cat.npz", "s/dog.npz", "s/new.npz", "golden/m-sample-cat.npz"):
            history.write(file, "1")
        released('models.m = { reference = "golden", samples = "s" }')
        (history.path / "s/new.npz").unlink()
        assert history.judge().errors == []
        (history.path / "s/cat.npz").unlink()
        history.write(moved_to, "1")
        assert history.judge().finding("gate-weakened")["change"] == "samples: cat -> none"

    def test_what_replaces_nothing(self, history, released):
        history.write(self.BUDGET, "[\n1]\n")
        history.write("golden/m-large-profile0-max.npz", "1")
        released('models.m.reference = "golden"')
        history.write(self.BUDGET, "\ufeff[\r\n1]\r\n")
        history.write(self.BUDGET.replace("h100", "a10"), "[2]")
        history.write("golden/m-large-profile0-max.npz", "2")
        assert history.judge().rules() == []

    def test_golden_files_in_a_new_place_are_compared_with_the_old(self, history, released):
        history.write("golden/m-profile0-max.npz", "1")
        released('models.m.reference = "golden"')
        history.write(TOML, 'models.m.reference = "fresh/out.npz"')
        history.write("fresh/out-profile0-max.npz", "1")
        assert history.judge().errors == []
        history.write("fresh/out-profile0-max.npz", "2")
        assert history.judge().errors == ["baseline-changed"]


class TestABlockedContract:
    @pytest.mark.parametrize("settings", [waiver("file-empty"), 'rules.file-empty = "info"'])
    def test_it_fails_whatever_becomes_of_the_cause(self, released, settings):
        history = released(settings)
        history.write("m.engine", "")
        verdict = history.run()
        assert (verdict.errors, verdict.ids("failed")) == (
            ["check-not-run"],
            ["m.engine::contract"],
        )
        history.write(TOML, f'rules.check-not-run = "info"\n{settings}\n' + waiver("check-not-run"))
        assert history.run().errors == ["check-not-run"]

    @pytest.mark.builder
    def test_a_failed_build(self, pytester, gate):
        zoo.Spec("(float[2] x) => (float[2] y) { y = NoSuchOperator(x) }").save(
            pytester.path / "m.onnx"
        )
        (pytester.path / TOML).write_text(waiver("build-failed"))
        verdict = gate("--trt-onnx=m.onnx", "--trt-gpu=optional")
        assert verdict.errors == ["check-not-run"]
        assert "because of build-failed" in verdict.output

    def test_a_damaged_snapshot(self, released):
        history = released(waiver("snapshot-invalid"))
        history.write("trt-snapshots/m.json", "{")
        assert history.run().errors == ["check-not-run"]

    def test_a_deleted_snapshot(self, released):
        history = released(waiver("snapshot-missing"))
        shutil.rmtree(history.path / "trt-snapshots")
        assert history.run(M, "--trt-against=HEAD").errors == ["check-not-run"]

    def test_a_snapshot_that_is_damaged_at_the_ref_can_be_replaced(self, released):
        history = released()
        history.write("trt-snapshots/m.json", "{")
        history.git.commit()
        shutil.rmtree(history.path / "trt-snapshots")
        history.paste(history.judge())
        assert history.judge().status == 0


@pytest.mark.parametrize("pattern", ["a=b", "a=b/*.engine", "a=b/?.engine", "a=b/[mno].engine"])
class TestALostEngine:
    @pytest.fixture
    def select(self, history, pattern):
        history.engine("a=b/m.engine"), history.engine("a=b/n.engine")
        history.release(f"--trt-engine={pattern}")
        (history.path / "a=b/n.engine").unlink()
        return f"--trt-engine={pattern}"

    def test_it_is_listed(self, history, select):
        assert "n, for which no file" in history.run(select).gaps["trt-snapshots"]

    @pytest.mark.parametrize("option", ["--trt-against=HEAD", "--trt-require-all"])
    def test_it_fails_in_ci(self, history, select, option):
        assert history.run(select, option).finding("model-removed")["model"] == "n"

    def test_only_the_ref_can_say_that_another_job_has_it(self, history, select):
        history.write(TOML, "[models.n]")
        assert history.judge(select).errors == ["model-removed"]
        history.git.commit()
        assert history.judge(select).errors == []

    def test_a_configured_one(self, history, select):
        history.write(TOML, 'models.n.engine = "a=b/n.engine"')
        history.git.commit()
        assert history.judge(select).errors == ["model-removed"]


@pytest.mark.parametrize("pattern", ["[ab].engine", "a=a*.engine"])
def test_a_glob_does_not_lose_what_it_cannot_match(history, pattern):
    history.engine("a.engine"), history.engine("other.engine")
    history.release("--trt-engine=.")
    assert history.judge(f"--trt-engine={pattern}").errors == []


@pytest.mark.parametrize("how", ["moved", "copied", "left"])
@pytest.mark.parametrize("new", ["ci/contracts", "trt-snapshots"])
def test_another_snapshot_folder_is_bound_by_the_old(history, how, new):
    history.engine(), history.engine("n.engine")
    history.release("--trt-engine=.", "--trt-snapshot-dir=ci/old")
    if how != "left":
        (shutil.move if how == "moved" else shutil.copytree)("ci/old", new)
    history.engine(width=7)
    (history.path / "n.engine").unlink()
    verdict = history.judge("--trt-engine=.", f"--trt-snapshot-dir={new}")
    assert verdict.errors == ["dimension-changed", "model-removed"]


def test_another_json_file_with_the_models_name_is_no_snapshot(history):
    history.write("labels/m.json", json.dumps({"tensors": []}))
    history.git.commit()
    history.engine()
    (history.path / "labels/m.json").unlink()
    assert history.judge().rules() == ["model-added"]


def test_a_huge_configuration_is_refused_unread(history):
    with (history.path / TOML).open("wb") as stream:
        stream.truncate(MAX_BYTES << 20)
    assert "the limit for a configuration" in history.run().output
