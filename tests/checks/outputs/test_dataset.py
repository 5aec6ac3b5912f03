"""The `dataset` check: on the CPU with ONNX models, and on engines."""

import tracemalloc

import numpy as np
import pytest
from support import zoo
from support.machine import needs_rtx
from support.repo import rtx_or_real
from support.verdicts import note

TOP1 = "return (outputs['y'].argmax(1) == labels['truth']).mean()"
NEGATED = zoo.Spec("(float[N,3] x) => (float[N,3] y) { y = Neg(x) }")


def rows(size, start=0):
    """Return inputs for a Relu, and the place of each row's largest."""
    truth = np.arange(start, start + size) % 3
    return {"x": np.eye(3, dtype=np.float32)[truth] + 1, "truth": truth}


def write(folder, files, body=TOP1, limit=0.2):
    """Write the files and the metric, and return their setting."""
    (folder / "val").mkdir(exist_ok=True)
    for index, arrays in enumerate(files):
        np.savez(folder / f"val/{index:03}.npz", **arrays)
    text = body if "def " in body else f"def score(outputs, labels):\n    {body}\n"
    (folder / "metrics.py").write_text(f"import numpy as np\n{text}")
    return f'dataset = {{ samples = "val/*.npz", metric = "metrics.py:score", max-drop = {limit} }}'


@pytest.fixture
def on_the_cpu(pytester, gate):
    """Check m.onnx against ref.onnx, with no GPU."""

    def run(files=None, body=TOP1, model=None, reference=None, more='reference = "ref.onnx"'):
        folder, model = pytester.path, model or zoo.relu()
        model.save(folder / "m.onnx"), (reference or model).save(folder / "ref.onnx")
        setting = write(folder, [rows(9), rows(9)] if files is None else files, body)
        text = f'[models.m]\nonnx = "m.onnx"\nbuild = "{model.flags}"\n{more}\n{setting}'
        (folder / "pytest-trt.toml").write_text(text)
        return gate("--trt", "--trt-gpu=optional", "-k", "dataset")

    return run


@needs_rtx
class TestOnTheCpu:
    def test_two_onnx_files_are_compared_and_the_engine_stays_a_gap(self, on_the_cpu):
        verdict = on_the_cpu()
        assert verdict.errors == []
        assert "m.onnx::dataset" in verdict.gaps
        assert "1 for m.onnx on the CPU and 1 for ref.onnx, on 18 samples" in note(
            verdict, "dataset"
        )

    def test_a_drop(self, on_the_cpu):
        verdict = on_the_cpu(model=zoo.Spec(NEGATED.graph, zoo.BATCH), reference=zoo.relu())
        assert verdict.errors == ["accuracy-dropped"]
        assert verdict.ids("failed") == ["m.onnx::dataset"]

    def test_too_few_samples(self, on_the_cpu):
        verdict = on_the_cpu([rows(12)])
        assert verdict.errors == ["accuracy-unverified"]
        assert "About 15 are needed" in verdict.output

    def test_a_fixed_batch_is_filled_up_and_the_filling_does_not_count(self, on_the_cpu):
        verdict = on_the_cpu([rows(9), rows(8), rows(1)], model=zoo.relu("", "float[4,3]"))
        assert "1 for ref.onnx, on 18 samples" in note(verdict, "dataset")

    def test_single_rows_with_no_batch_axis_and_string_labels(self, on_the_cpu):
        words = ["a", "bee", "cicada"]
        files = [{"x": rows(1, n)["x"][0], "word": words[n % 3]} for n in range(18)]
        body = f"return (np.array({words})[outputs['y'].argmax(1)] == labels['word']).mean()"
        assert "1 for ref.onnx, on 18 samples" in note(on_the_cpu(files, body), "dataset")

    def test_ragged_outputs_and_labels(self, on_the_cpu):
        model = zoo.relu(zoo.shapes("x:1x1", "x:1x4", "x:1x9"), "float[1,T]")
        truths = [np.arange(2 + n % 5, dtype=np.float32) + n for n in range(40)]
        body = "return np.mean([(y == t).mean() for y, t in zip(outputs['y'], labels['t'])])"
        verdict = on_the_cpu([{"x": t[None], "t": t} for t in truths], body, model)
        assert verdict.errors == []
        assert "1 for ref.onnx, on 40 samples" in note(verdict, "dataset")

    def test_a_metric_imports_its_neighbours(self, on_the_cpu, pytester):
        (pytester.path / "neighbour.py").write_text(f"def top1(outputs, labels):\n    {TOP1}")
        body = "from neighbour import top1; return top1(outputs, labels)"
        assert "on 18 samples" in note(on_the_cpu(body=body), "dataset")

    def test_an_array_that_is_only_read_in_the_whole_set(self, on_the_cpu):
        files = [rows(9) | {"late": np.ones(9)}] * 4
        body = f"len(labels['truth']) > 18 and labels['late']; {TOP1}"
        assert "on 36 samples" in note(on_the_cpu(files, body), "dataset")

    def test_memory_follows_what_the_metric_reads(self, on_the_cpu):
        graph = "(float[N,3] x, float[N,25000] z) => (float[N,3] y, float[N,25000] v)"
        flags = zoo.shapes(*(f"x:{n}x3,z:{n}x25000" for n in (1, 2, 4)))
        model = zoo.Spec(f"{graph} {{ y = Relu(x) v = Neg(z) }}", flags)
        large = np.zeros((4, 25000), np.float32)
        files = [rows(4, n) | {"z": large, "unread": large} for n in range(100)]
        on_the_cpu(files[:5], model=model)  # So that nothing is imported below.
        tracemalloc.start()
        try:
            verdict, peak = on_the_cpu(files, model=model), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert "on 400 samples" in note(verdict, "dataset")
        assert peak < len(files) * large.nbytes / 2

    def test_a_metric_that_needs_more_than_a_few_files(self, on_the_cpu):
        body = f"assert len(labels['truth']) > 18; {TOP1}"
        assert on_the_cpu([rows(9)] * 6, body, more="").errors == []

    @pytest.mark.parametrize("more", ["reference = false", 'reference = "golden"'])
    def test_the_own_model_serves_where_the_reference_cannot(self, on_the_cpu, more):
        assert (
            "For m.onnx, score returned nan" in on_the_cpu(body="return np.nan", more=more).output
        )

    @pytest.mark.parametrize(
        ("last", "words"),
        [
            ({"X": rows(2)["x"], "truth": [0, 1]}, "lacks the input x, and has X, truth. Did you"),
            ({"x": np.ones((2, 3)), "truth": [0, 1]}, "x is float32, and the array is float64"),
            ({"x": np.ones((2, 5), "f"), "truth": [0, 1]}, "x has shape [2, 5], and profile 0"),
            ({"x": rows(2)["x"], "truht": [0, 1]}, "has the labels truht, and val/000.npz has"),
            ({"x": rows(2)["x"], "truth": ["0", "1"]}, "is text in only one of"),
            (rows(0), "it has no rows"),
        ],
    )
    def test_every_file_is_checked(self, on_the_cpu, last, words):
        finding = on_the_cpu([rows(9)] * 5 + [last], more="").finding("dataset-invalid")
        assert "val/005.npz" in finding["message"]
        assert words in finding["message"]

    @pytest.mark.parametrize(
        ("body", "words"),
        [
            ("return outputs['Y']", "KeyError: 'Y'\nAt metrics.py:3.\nThe outputs: y [18, 3] of"),
            ("return outputs['y'].argmax(1) == labels['truth']", "an array of shape [18]"),
            ("return {'top1': 1.0}", "returned a dict"),
            ("return 1.0", "wrong answers do not change that"),
            (TOP1.replace("==", "!="), "Higher has to be better"),
            ("raise SystemExit(0)", "raised SystemExit"),
            ("def scores(outputs, labels): pass", "has no function score. Did you mean scores?"),
            ("def score(outputs): pass", "score cannot be called"),
            ("def score(:", "Importing metrics.py raised SyntaxError"),
        ],
    )
    def test_a_wrong_metric(self, on_the_cpu, body, words):
        assert words in on_the_cpu(body=body, more="").finding("dataset-invalid")["message"]

    def test_no_files(self, on_the_cpu):
        assert "matches no .npz file" in on_the_cpu([]).finding("dataset-invalid")["message"]


class TestOnAnEngine:
    """Files that are alike are one question in the recordings."""

    @staticmethod
    def check(repo, settings):
        repo.configure(f"{settings}\n{write(repo.path, [rows(6)] * 3)}")
        return repo.check("-k", "dataset")

    def test_against_an_onnx_model(self, repo):
        repo.engine("relu"), repo.onnx("relu")
        verdict = self.check(repo, 'reference = "ref.onnx"')
        assert verdict.outcomes["m.engine::dataset"] == "passed"
        assert "1 for ref.onnx, on 18 samples" in note(verdict, "dataset")

    def test_a_drop(self, repo):
        repo.engine("logits"), repo.onnx("probabilities")
        setting = write(repo.path, [rows(6)] * 3, TOP1.replace("'y'", "'scores'"))
        repo.configure(f'reference = "ref.onnx"\n{setting}')
        assert repo.check("-k", "dataset").errors == ["accuracy-dropped"]

    def test_against_an_engine_with_other_batches(self, repo):
        repo.engine("static", "old.plan"), repo.engine("relu")
        verdict = self.check(repo, 'reference = "old.plan"')
        assert verdict.outcomes["m.engine::dataset"] == "passed"
        assert "1 for old.plan, on 18 samples" in note(verdict, "dataset")

    def test_with_no_model_to_compare_with(self, repo):
        repo.engine("relu")
        finding = self.check(repo, "").finding("dataset-invalid")
        assert "with `onnx`" in finding["remedy"]

    @rtx_or_real
    def test_a_drop_on_specialized_kernels_alone(self, repo):
        repo.require("TensorRT-RTX")
        repo.engine("wrong-when-specialized"), repo.onnx("relu")
        # The fault zeroes the first element of a batch.
        setting = write(repo.path, [rows(2)] * 20)
        repo.configure(f'reference = "ref.onnx"\n{setting}')
        finding = repo.check("-k", "dataset").finding("accuracy-dropped")
        assert "0.5 for the engine's specialized kernels" in finding["message"]
