"""The `source` check, with source models that compute in NumPy."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import values, zoo
from support.faulty_models import MODELS
from support.sources import assert_passed, returning
from support.verdicts import note
from support.zoo import Spec, shapes

RELU = returning("lambda x: np.maximum(x, 0)")
PAIR = """
    from support import values
    def load():
        def pair(x):
            m = x @ values.weights((8, 8), 0)
            a, b = 1 / (1 + np.exp(-m)), -m
            return %s
        return pair
"""
TEXTS = shapes("ids:1x2", "ids:2x6", "ids:4x12")
BAKED = Spec(
    "(float[N,S] x) => (float[N,S] y) { p = Constant<value = float[4] {0, 1, 2, 3}>()"
    " y = Add(x, p) }",
    shapes("x:1x2", "x:2x4", "x:2x8"),
)
AXIS = f"k = {zoo.INT % 1}"


class TestAnswers:
    def test_it_passes_with_no_gpu_and_is_no_gap(self, held):
        verdict = held(zoo.relu(), RELU)
        assert_passed(verdict)
        assert note(verdict, "source").startswith("m.onnx matched export.py:load in 3 cases")

    def test_a_branch_that_the_trace_did_not_take(self, held):
        verdict = held(zoo.relu(), returning("lambda x: np.maximum(x, 0) / (1 + (len(x) > 2))"))
        assert verdict.errors == ["source-mismatch"]
        assert "m.onnx's y differs from export.py:load" in verdict.output
        assert "In profile 0, with x [4, 3]" in verdict.output
        assert "bisect" not in verdict.output

    def test_a_sample_is_compared_too(self, held, pytester):
        np.savez(pytester.mkdir("samples") / "large.npz", x=np.full((3, 3), 50, "f"))
        clips = returning("lambda x: np.clip(x, 0, 6)")
        assert_passed(held(zoo.relu(), clips))
        assert held(zoo.relu(), clips, 'samples = "samples/*.npz"').errors == ["source-mismatch"]

    def test_a_baked_in_length_is_the_fault_of_the_export(self, held):
        verdict = held(BAKED, returning("lambda x: x + np.arange(x.shape[1])"))
        assert verdict.errors == ["source-mismatch"]
        assert "m.onnx fails on inputs that export.py:load takes" in verdict.output

    def test_a_shape_that_both_refuse_is_not(self, held):
        verdict = held(BAKED, returning("lambda x: x + np.arange(4)"))
        assert verdict.errors == ["source-unusable"]

    def test_the_engines_precision_does_not_widen_the_tolerance(self, held):
        off = returning("lambda x: np.maximum(x, 0) * 1.004")
        assert held(zoo.relu(), off, 'precision = "INT8"').errors == ["source-mismatch"]
        assert_passed(held(zoo.relu(), off, "outputs.y.relative = 0.01"))

    def test_an_fp16_export_that_masks_with_another_value(self, held):
        spec = Spec(
            "(float[N,8] x) => (float[N,8] y) { h = Cast<to = 10>(x) v = Cast<to = 10>(w)"
            " m = MatMul(h, v) f = Cast<to = 1>(m) z = Constant<value = float {0}>()"
            " low = Constant<value = float {-65504}>() c = Less(x, z) y = Where(c, low, f) }",
            MODELS["pair"].flags,
            weights=(8, 8),
        )
        function = "lambda x: np.where(x < 0, -3e38, x @ values.weights((8, 8), 0))"
        assert_passed(held(spec, f"from support import values\n{returning(function)}"))

    def test_a_random_source_is_not_blamed_on_the_export(self, held):
        verdict = held(zoo.relu(), returning("lambda x: np.random.rand(*x.shape)"))
        assert verdict.errors == ["source-unusable"]
        assert "It gives another y each time" in verdict.output

    def test_answers_are_never_cached(self, held, pytester):
        pytester.makepyfile(neighbour="LEAST = 0")
        code = f"import neighbour\n{returning('lambda x: np.maximum(x, neighbour.LEAST)')}"
        assert_passed(held(zoo.relu(), code, "", "--trt-reuse"))
        pytester.makepyfile(neighbour="LEAST = -1.0")
        assert held(zoo.relu(), code, "", "--trt-reuse").errors == ["source-mismatch"]


class TestPairing:
    def test_outputs_by_name_or_in_order(self, held):
        assert_passed(held(MODELS["pair"], PAIR % "{'loss': None, 'b': b, 'm': m, 'a': a}"))
        verdict = held(MODELS["pair"], PAIR % "(a, [None, b])")
        assert_passed(verdict)
        assert "a as its result 0, b as its result 1.1" in note(verdict, "source")

    def test_swapped_outputs(self, held):
        verdict = held(MODELS["swapped"], PAIR % "a, b")
        assert verdict.errors == ["source-mismatch"] * 2
        assert "It matches b instead" in verdict.output

    def test_an_output_that_only_the_export_has(self, held):
        assert held(MODELS["pair"], PAIR % "b").errors == ["source-unusable"]
        assert held(MODELS["pair"], PAIR % "b", "outputs.a.compare = false").errors == []

    def test_a_required_argument_that_the_export_dropped(self, held):
        verdict = held(zoo.relu(), returning("lambda x, mask: np.maximum(x, 0) * mask"))
        assert verdict.errors == ["source-mismatch"]
        assert "export.py:load needs mask, and the export takes only x" in verdict.output


class TestWithNoBuilder:
    def test_it_gets_int64_where_tensorrt_8_binds_int32(self, held):
        spec = Spec("(int64[N,S] ids) => (float[N,S,8] y) { y = Gather(w, ids) }", TEXTS)
        function = "lambda ids: values.weights((50, 8), 0)[ids] * (ids.dtype == np.int64)"
        code = f"from support import values\n{returning(function)}"
        verdict = held(replace(spec, weights=(50, 8)), code, 'target.tensorrt = "8.5"')
        assert_passed(verdict)
        assert verdict.data["models"][0]["bindings"]["tensors"][0]["dtype"] == "INT32"

    def test_a_plugin_needs_a_gpu_and_a_broken_source_fails_all_the_same(self, held):
        spec = Spec("(float[N,3] x) => (float[N,3] y) { y = Relu_TRT(x) }", zoo.BATCH)
        verdict = held(spec, RELU, 'target.tensorrt = "10.3"')
        assert verdict.errors == []
        assert "no GPU" in verdict.gaps["m.onnx::source"]
        broken = held(spec, returning("lambda x: 1 / 0"), 'target.tensorrt = "10.3"')
        assert broken.errors == ["source-unusable"]


class TestOptionalMask:
    # Each token's embedding, less the mean of its row.
    CENTRED = Spec(
        f"(int64[N,S] ids) => (float[N,S,8] y) {{ e = Gather(w, ids) {AXIS}"
        " m = ReduceMean(e, k) y = Sub(e, m) }",
        TEXTS,
        weights=(50, 8),
    )
    CODE = """
        from support import values
        def load():
            def model(ids, %s=None):
                mask = locals()["%s"]
                e = values.weights((50, 8), 0)[ids]
                keep = (np.ones(ids.shape) if mask is None else mask)[..., None]
                return %s
            return model
    """
    MEAN = "e - (e * keep).sum(1, keepdims=True) / keep.sum(1, keepdims=True)"

    def code(self, result, name="attention_mask"):
        return self.CODE % (name, name, result)

    def test_one_that_padded_batches_need(self, held):
        verdict = held(self.CENTRED, self.code(self.MEAN))
        assert verdict.errors == ["source-mismatch"]
        assert "takes attention_mask, and the export has no such input" in verdict.output

    def test_single_texts_need_none(self, held):
        single = replace(self.CENTRED, flags=shapes("ids:1x2", "ids:1x6", "ids:1x12"))
        assert_passed(held(single, self.code(self.MEAN)))

    def test_one_that_changes_only_the_padding(self, held):
        assert_passed(held(self.CENTRED, self.code("(e - e.mean(1, keepdims=True)) * keep")))

    def test_a_mask_of_another_kind(self, held):
        assert_passed(held(self.CENTRED, self.code(self.MEAN, "head_mask")))


class TestQuantized:
    FLOAT = "lambda x: np.maximum(x @ values.weights((64, 64), 0), 0)"

    @staticmethod
    def export(path, reach=2.0, stored=False, last="Relu"):
        """Write a dense layer for inputs up to `reach`, with `stored` INT8 weights or floats."""
        weights = values.weights((64, 64), 0)
        step = np.float32(abs(weights).max() / 127)
        graph = (
            "(float[N,64] x) => (float[N,64] y) { q = QuantizeLinear(x, s, z)"
            f" d = DequantizeLinear(q, s, z) {'' if stored else 'p = QuantizeLinear(v, t, z)'}"
            f" u = DequantizeLinear(p, t, z) m = MatMul(d, u) y = {last}(m) }}"
        )
        model = onnx.load(Spec(graph).save(path / "m.onnx"))
        arrays = {"s": np.float32(reach / 127), "t": step, "z": np.int8(0)}
        arrays |= {"p": np.round(weights / step).astype(np.int8)} if stored else {"v": weights}
        tensors = (onnx.numpy_helper.from_array(np.asarray(a), n) for n, a in arrays.items())
        model.graph.initializer.extend(tensors)
        onnx.save(model, path / "m.onnx")
        return shapes("x:1x64", "x:2x64", "x:8x64")

    def check(self, held, pytester, **keywords):
        code = f"from support import values\n{returning(self.FLOAT)}"
        return held(self.export(pytester.path, **keywords), code)

    @pytest.mark.parametrize("stored", [False, True])
    @pytest.mark.parametrize("reach", [0.8, 2, 10])
    def test_a_healthy_export_passes_whatever_it_was_calibrated_on(
        self, held, pytester, stored, reach
    ):
        assert_passed(self.check(held, pytester, reach=reach, stored=stored))

    @pytest.mark.parametrize("stored", [False, True])
    def test_another_graph_fails(self, held, pytester, stored):
        verdict = self.check(held, pytester, stored=stored, last="Softplus")
        assert verdict.errors == ["source-mismatch"]

    def test_a_fault_that_is_smaller_than_the_steps(self, held, pytester):
        code = f"from support import values\n{returning(f'{self.FLOAT} * 1.03')}"
        assert held(self.export(pytester.path, reach=20), code).errors == ["source-mismatch"]

    def test_a_source_that_quantizes_too(self, held, pytester):
        code = """
            from support import values
            def rounded(x, reach):
                return np.round(x / np.float32(reach / 127)) * np.float32(reach / 127)
            def load():
                w = values.weights((64, 64), 0)
                return lambda x: np.maximum(rounded(x, 40) @ rounded(w, abs(w).max()), 0)
        """
        verdict = held(self.export(pytester.path, reach=40), code)
        assert_passed(verdict)
        assert "without its Q/DQ nodes" not in note(verdict, "source")

    @pytest.mark.parametrize("reach", [0.01, 1e6])
    def test_scales_that_leave_nothing_of_the_answer(self, held, pytester, reach):
        assert "outputs-unverified" in self.check(held, pytester, reach=reach).errors


class TestTheUsersFile:
    def test_it_runs_as_a_script_would_but_for_its_main_guard(self, held, pytester):
        folder = pytester.mkdir("my tools")
        (folder / "layers.py").write_text("import numpy\nrelu = lambda x: numpy.maximum(x, 0)")
        (folder / "make.py").write_text(
            "import argparse, sys, layers\n"
            "argparse.ArgumentParser().parse_args()\n"
            "print('loading')\n"
            "assert 'torch' not in sys.modules\n"
            "def load():\n"
            "    open('pytest-trt.toml').close()\n"
            "    return layers.relu\n"
            "if __name__ == '__main__':\n"
            "    sys.exit(1)\n"
        )
        assert_passed(held(zoo.relu(), None, 'source = "my tools/make.py:load"'))

    def test_it_may_be_in_a_package(self, held, pytester):
        folder = pytester.mkpydir("net")
        (folder / "layers.py").write_text("def relu(x):\n    x[x < 0] = 0\n    return x")
        (folder / "make.py").write_text(f"from .layers import relu\n{returning('relu')}")
        assert_passed(held(zoo.relu(), None, 'source = "net/make.py:load"'))

    @pytest.mark.parametrize(
        ("code", "words"),
        [
            (None, "There is no such file"),
            ("def load(:", "It raised SyntaxError"),
            ("def lode(): pass", "Did you mean lode?"),
            ("import no_such_package", "export.py, line 2: import no_such_package"),
            ("import sys; sys.exit(2)", "Put what only the export needs under"),
            (returning("None"), "It returned None"),
            (returning("lambda: 1"), "has no argument for x"),
            (returning("lambda x: 'text'"), "It returned 0 arrays, for the outputs y"),
            (returning("lambda data: 1 / 0"), "It was called with x as data"),
            (f"import os\n{returning('lambda x: os.abort()')}", "died while running the source"),
            (f"import os; os.utime('m.onnx')\n{RELU}", "Loading it has written m.onnx again"),
        ],
    )
    def test_what_goes_wrong_in_it_is_one_finding(self, held, code, words):
        verdict = held(zoo.relu(), code)
        assert verdict.errors == ["source-unusable"]
        assert words in verdict.output

    def test_a_hang(self, held):
        assert_passed(held(zoo.relu(), RELU))  # The engine is cached, and not built in a hurry.
        verdict = held(zoo.relu(), "import time; time.sleep(600)", "", "--trt-timeout=8")
        assert verdict.errors == ["source-unusable"]
        assert "hung while loading the source model" in verdict.output


class TestAnEngine:
    @pytest.fixture
    def source(self, repo):
        def write(code, settings=""):
            (repo.path / "export.py").write_text(f"import numpy as np\n{code}")
            repo.configure(f'source = "export.py:load"\n{settings}')

        return write

    def test_with_no_onnx_model_it_is_held_to_the_source(self, repo, source):
        repo.engine("relu"), source(RELU)
        assert "the engine matched export.py:load in 3 cases" in note(repo.check(), "source")
        source(returning("lambda x: x * len(x)"))
        verdict = repo.check()
        assert verdict.errors == ["source-mismatch"]
        assert "The engine's y differs from export.py:load" in verdict.output

    def test_so_it_is_if_its_onnx_model_has_a_plugin(self, repo, source):
        repo.engine("relu"), source(RELU, 'engine = "m.engine"\nonnx = "own.onnx"')
        Spec("(float[N,3] x) => (float[N,3] y) { y = Relu_TRT(x) }").save(repo.path / "own.onnx")
        verdict = repo.check()
        assert verdict.errors == []
        assert "the engine matched export.py:load" in note(verdict, "source")
        assert "m.engine::reference" not in verdict.gaps

    def test_its_fault_is_for_reference_to_report(self, repo, source):
        (
            repo.engine("relu"),
            source(returning("np.negative"), 'engine = "m.engine"\nonnx = "own.onnx"'),
        )
        Spec("(float[N,3] x) => (float[N,3] y) { y = Neg(x) }").save(repo.path / "own.onnx")
        verdict = repo.check()
        assert verdict.errors == ["reference-mismatch"]
        assert verdict.outcomes["m.engine::source"] == "passed"

    def test_a_model_that_fails_at_a_shape_is_reported_once(self, repo, source):
        repo.engine("relu"), source(RELU, 'engine = "m.engine"\nonnx = "own.onnx"')
        two_rows = "s = Constant<value = int64[2] {2, 3}>() r = Reshape(x, s) y = Relu(r)"
        Spec(f"(float[N,3] x) => (float[N,3] y) {{ {two_rows} }}").save(repo.path / "own.onnx")
        assert repo.check().errors == ["source-mismatch"]
