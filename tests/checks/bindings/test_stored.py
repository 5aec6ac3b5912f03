"""The stored snapshot has to say all that is known, and may lose nothing since the ref."""

import json

import pytest
from support import wrapping
from support.machine import needs_rtx
from support.replay import stand_in
from support.zoo import HEALTHY

M, AGAINST = "--trt-engine=m.engine", "--trt-against=HEAD"
LOWERED = 'rules.snapshot-outdated = "warning"'


def edit(history, change):
    path = history.path / "trt-snapshots/m.json"
    snapshot = json.loads(path.read_text())
    change(snapshot)
    path.write_text(json.dumps(snapshot))


def narrow(snapshot):
    for tensor in snapshot["tensors"]:
        tensor["profiles"][0]["max"][0] = 12


class TestOutdated:
    def test_a_wider_engine_needs_an_update(self, released):
        history = released()
        history.engine(batch=64)
        assert history.run(M, AGAINST).errors == ["snapshot-outdated"]
        assert history.judge().errors == []

    @pytest.mark.parametrize("key", ["dtype", "format"])
    def test_so_does_a_value_that_only_the_engine_knows(self, released, key):
        history = released()
        edit(history, lambda snapshot: snapshot["tensors"][1].update({key: "unknown"}))
        verdict = history.run()
        assert verdict.errors == ["snapshot-outdated"]
        assert "on a machine with a GPU" in verdict.finding("snapshot-outdated")["remedy"]
        assert history.judge().errors == []

    def test_files_that_share_it_have_to_agree(self, history):
        both = "--trt-engine=m=*.engine"
        history.engine("a.engine", batch=8), history.engine("b.engine", batch=16)
        assert history.run(both, "--trt-update").errors == ["snapshot-outdated"]
        remedy = history.run(both).finding("snapshot-outdated")["remedy"]
        assert "It is written from a.engine" in remedy

    @needs_rtx
    def test_a_run_that_knows_less_leaves_it_alone(self, exported):
        exported.export(HEALTHY["clamped"].graph, HEALTHY["clamped"].flags)
        exported.run("--trt-update")
        snapshot = exported.snapshot
        assert snapshot["tensors"][1]["shape"] == [-1, "unknown"]
        snapshot["tensors"][1]["shape"] = [-1, 2]
        exported.store(snapshot), exported.git.commit()
        assert exported.run(AGAINST).rules() == []
        assert exported.run("--trt-update").data["updates"] == []


class TestEditedAlone:
    def test_it_is_narrowed(self, released):
        history = released(LOWERED)
        edit(history, narrow)
        verdict = history.run(M, AGAINST)
        assert verdict.errors == ["profile-narrowed"]
        assert "This change is in trt-snapshots/m.json" in verdict.output

    def test_a_waiver_for_the_engine_covers_no_more_in_it(self, released):
        history = released(LOWERED)
        history.engine(batch=16)
        history.paste(history.judge())
        edit(history, narrow)
        assert history.run(M, AGAINST).errors == ["profile-narrowed"]

    @pytest.mark.parametrize("key", ["dtype", "format"])
    def test_it_forgets_a_value(self, released, key):
        history = released(LOWERED)
        edit(history, lambda snapshot: snapshot["tensors"][1].update({key: "unknown"}))
        assert history.run(M, AGAINST).errors == ["contract-unverified"]

    @pytest.mark.parametrize(
        ("key", "value", "rule"),
        [
            ("builder_config", {}, "contract-unverified"),
            ("labels", {"source": "onnx", "names": ["a"]}, "labels-changed"),
        ],
    )
    def test_it_forgets_what_the_onnx_model_told(self, released, key, value, rule):
        history = released()
        edit(history, lambda snapshot: snapshot.update({key: value}))
        history.git.commit()
        assert history.run(M, AGAINST).errors == []
        edit(history, lambda snapshot: snapshot.pop(key))
        assert history.run(M, AGAINST).errors == [rule]


IMAGE = "(float16[1,8,4,4] x) => (float16[1,8,4,4] y) { y = Relu(x) }"


class TestFormats:
    def allow(self, exported, formats):
        exported.export(IMAGE, f"--fp16 --inputIOFormats=fp16:{formats}")

    @pytest.mark.parametrize(
        ("old", "new", "rule"),
        [
            ("chw", "hwc8+chw2", "format-changed"),
            ("hwc8", "hwc8+chw2", "contract-unverified"),
            ("hwc8+chw2", "hwc8+chw4", "format-changed"),
            ("hwc8+chw2", "chw", "format-changed"),
        ],
    )
    def test_other_choices(self, exported, old, new, rule):
        self.allow(exported, old)
        exported.release()
        self.allow(exported, new)
        assert exported.run().errors == [rule]
        assert exported.judge().errors == [rule]

    def test_the_choice_of_a_gpu_stands_while_the_flags_do(self, exported):
        self.allow(exported, "hwc8+chw2")
        exported.run("--trt-update")
        snapshot = exported.snapshot
        snapshot["tensors"][0]["format"] = "HWC8"
        exported.store(snapshot), exported.git.commit()
        self.allow(exported, "chw2+hwc8")
        assert exported.judge().rules() == []
        assert exported.snapshot == snapshot
        self.allow(exported, "hwc8+chw4")
        assert exported.judge().errors == ["contract-unverified"]


def two_outputs(order):
    outputs = ", ".join(f"float[2] {name}" for name in order)
    return f"(float[2] x) => ({outputs}) {{ a = Relu(x) b = Neg(x) }}"


class TestTheOrderOnTensorRT8:
    EIGHT = 'target.tensorrt = "8.5"'

    @pytest.mark.parametrize(
        ("settings", "rule"), [("", "contract-unverified"), (EIGHT, "tensor-reordered")]
    )
    def test_a_swap(self, exported, settings, rule):
        exported.export(two_outputs("ab"), "--fp16", settings)
        exported.release()
        exported.export(two_outputs("ba"), "--fp16", self.EIGHT)
        assert exported.run().errors == [rule]
        assert exported.judge().errors == [rule]

    def test_the_order_of_a_gpu_stands_while_the_graph_does(self, exported):
        exported.export(two_outputs("ab"), "", self.EIGHT)
        exported.run("--trt-update")
        snapshot = exported.snapshot
        x, a, b = snapshot["tensors"]
        exported.store(
            snapshot | {"tensors": [x, b, a], "output_order": "known", "graph_order": ["a", "b"]}
        )
        exported.git.commit()
        assert exported.judge().rules() == []
        exported.export(two_outputs("ba"), "", self.EIGHT)
        assert exported.judge().errors == ["contract-unverified"]


PLAIN = "(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
BEHIND_A_PLUGIN = "(float[2,3] x) => (float[2,K] y) { y = my.Op(x) }"


class TestWhatTheGraphNoLongerTells:
    @pytest.mark.parametrize(
        "graph", [BEHIND_A_PLUGIN, "(float[2,3] x) => (float[2,3] y) { y = Cast<to = 10>(x) }"]
    )
    def test_it_fails_and_the_update_keeps_the_value(self, exported, graph):
        exported.export(PLAIN, "--fp16")
        exported.release()
        exported.export(graph, "--fp16")
        update = exported.run("--trt-update")
        assert update.errors == ["contract-unverified"]
        assert update.data["updates"] == []
        assert exported.run(AGAINST).errors == ["contract-unverified"]

    def test_a_new_snapshot_needs_a_waiver(self, exported):
        exported.export(PLAIN, "--fp16")
        exported.release()
        exported.export(BEHIND_A_PLUGIN, "--fp16")
        (exported.path / "trt-snapshots/m.json").unlink()
        verdict = exported.judge()
        assert verdict.errors == ["contract-unverified"]
        exported.paste(verdict)
        assert exported.judge().errors == []

    def test_what_an_engine_has_filled_in_stands(self, pytester, exported, gate):
        exported.export(BEHIND_A_PLUGIN, "--fp16")
        exported.release()
        stand_in(pytester.path / "m.engine", "static")
        assert gate(M, "--trt-update", "-k", "contract", replay=True).errors == []
        assert exported.snapshot["tensors"][1]["shape"] == [2, 3]
        assert exported.judge().rules() == []

    @needs_rtx
    def test_so_does_what_a_builder_has_written(self, exported):
        graph = (
            "(float[2,3] x) => (float[A,B] y) { c = Constant<value = bool {1}>()"
            " n = Constant<value = int64 {2}>() y = Loop<body = g (int64 i, bool k, float[2,3] v)"
            " => (bool go, float[2,3] w) { go = Identity(k) w = Neg(v) }>(n, c, x) }"
        )
        exported.export(graph)
        exported.release()
        assert exported.snapshot["tensors"][1]["engine_only"] == ["shape"]
        exported.export(graph, "--versionCompatible")
        assert "contract-unverified" not in exported.run().rules()


@needs_rtx
def test_an_onnx_model_that_turns_into_a_plan(pytester, exported, gate):
    exported.export(PLAIN)
    exported.release()
    plan = stand_in(pytester.path / "plan.bin", "static").read_bytes()
    exported.write("m.onnx", wrapping.ep_context(plan, signature=PLAIN.partition(" {")[0]))
    assert exported.run(AGAINST).errors == ["contract-unverified"]

    def on_a_gpu(option):
        return gate("--trt", "-k", "contract", option, replay=True)

    assert on_a_gpu("--trt-update").errors == []
    assert exported.run().errors == []
    verdict = on_a_gpu(AGAINST)
    assert verdict.errors == ["contract-unverified"]
    exported.paste(verdict)
    assert exported.run(AGAINST).errors == []
