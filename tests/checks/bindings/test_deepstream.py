"""The `deepstream` check."""

import shutil

import onnx
import pytest
from support import zoo
from support.contracts import engine, output, saved, tensor
from support.machine import needs_rtx
from support.plans import with_prefix
from support.replay import stand_in


@pytest.fixture
def pipeline(pytester, gate):
    """Check an engine of [1..4, 3] tensors, which nvinfer takes from nvdspreprocess."""
    stand_in(pytester.path / "m.engine", "relu")
    text = '[models.m]\nengine = "m.engine"\ndeepstream = "app/pgie.txt"'
    pytester.makefile(".toml", **{"pytest-trt": text})
    pytester.mkdir("app")

    def run(path="../m.engine", more="", update=True):
        text = f"[property]\ninput-tensor-from-meta=1\nmodel-engine-file={path}\n{more}"
        (pytester.path / "app/pgie.txt").write_text(text)
        return gate("--trt", *(["--trt-update"] if update else []), replay=True)

    return run


def test_the_engines_path(pytester, pipeline):
    assert pipeline().outcomes["m.engine::deepstream"] == "passed"
    stand_in(pytester.path / "app/copy.engine", "relu")
    assert pipeline("copy.engine").rules() == []
    stand_in(pytester.path / "app/old.engine", "static")
    verdict = pipeline("old.engine")
    assert verdict.errors == ["deepstream-engine-differs"]
    assert "model-engine-file=../m.engine" in verdict.output
    for path in ("m.engine", "../m.engine ", ""):
        assert pipeline(path).errors == ["deepstream-engine-differs"]
        assert "nvinfer does not start" in pipeline(path, "onnx-file=absent.onnx").output
    zoo.relu().save(pytester.path / "app/m.onnx")
    verdict = pipeline("absent.engine", "onnx-file=m.onnx")
    assert verdict.rules("warning") == ["deepstream-engine-differs"]
    assert verdict.status == 0
    assert "/models/m.engine" in pipeline("/models/m.engine").gaps["m.engine::deepstream"]


def test_a_prefix_is_an_error(pytester, pipeline):
    path = pytester.path / "m.engine"
    path.write_bytes(with_prefix(path.read_bytes()))
    verdict = pipeline()
    assert verdict.errors == ["file-has-prefix"]
    assert "DeepStream cannot load it" in verdict.output


def test_a_contract_finding_names_deepstream(pytester, pipeline):
    released = engine(tensor("x", "1..4 3"), output("old", "1..4 3"))
    saved(released, pytester.path / "trt-snapshots/m.json")
    verdict = pipeline(more="output-blob-names=old", update=False)
    assert (
        "It breaks DeepStream: app/pgie.txt, line 4" in verdict.finding("tensor-renamed")["message"]
    )


def test_an_engines_onnx_file_has_its_tensors(pytester, pipeline, gate):
    zoo.relu().save(pytester.path / "app/same.onnx")
    zoo.Spec(zoo.SUM).save(pytester.path / "app/other.onnx")
    for more in ("same.onnx", "absent.onnx", "other.onnx\nengine-create-func-name=Make"):
        assert pipeline(more=f"onnx-file={more}").rules() == []
    for verdict in (pipeline(more="onnx-file=other.onnx"), gate("--trt", "--trt-gpu=optional")):
        assert verdict.errors == ["deepstream-model-differs"]
        assert "It takes x, z and gives y" in verdict.output


@needs_rtx
class TestOnnxModel:
    DIFFERS = "deepstream-model-differs"

    @pytest.fixture
    def export(self, pytester):
        def write(file="m.onnx", seed=0):
            return zoo.Spec(zoo.DENSE, weights=(256, 256), seed=seed).save(pytester.path / file)

        return write

    @pytest.fixture
    def pipeline(self, pytester, gate, export):
        export(), pytester.mkdir("app")
        text = '[models.m]\nonnx = "m.onnx"\ndeepstream = "app/pgie.txt"'
        pytester.makefile(".toml", **{"pytest-trt": text})

        def run(settings, *arguments):
            text = f"[property]\ninput-tensor-from-meta=1\nbatch-size=2\n{settings}"
            (pytester.path / "app/pgie.txt").write_text(text)
            return gate("--trt", "--trt-gpu=optional", "--trt-update", *arguments)

        return run

    def test_onnx_file(self, pipeline, export, command):
        export("app/copy.onnx"), export("app/older.onnx", seed=1)
        for path in ("../m.onnx", "copy.onnx"):
            assert pipeline(f"onnx-file={path}").rules() == []
        assert pipeline("onnx-file=m.onnx").errors == [self.DIFFERS]
        deployed = pipeline("onnx-file=m.onnx\nmodel-engine-file=/models/m.engine")
        assert deployed.rules("warning") == [self.DIFFERS]
        assert "/models/m.onnx" in pipeline("onnx-file=/models/m.onnx").gaps["m.onnx::deepstream"]
        for path in ("absent.onnx", "older.onnx"):
            verdict = pipeline(f"onnx-file={path}")
            assert (verdict.errors, verdict.finding(self.DIFFERS)["line"]) == ([self.DIFFERS], 4)
            assert "Write onnx-file=../m.onnx" in verdict.output
        assert command("deepstream", "check", "app/pgie.txt", "m.onnx").errors == [self.DIFFERS]

    def test_a_copy_with_other_external_data(self, pytester, pipeline, export):
        for path in (export("app/m.onnx", seed=1), export()):
            onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
        assert pipeline("onnx-file=m.onnx").errors == [self.DIFFERS]
        shutil.copy("m.data", "app/m.data")
        assert pipeline("onnx-file=m.onnx").errors == []

    def test_an_engine_that_nvinfer_prefers(self, pytester, pipeline, export, command):
        settings = "onnx-file=../m.onnx\nmodel-engine-file=m.engine"
        assert pipeline(settings, "--trt-save=app").rules() == []
        assert pipeline(settings).rules() == []
        export(seed=1)
        verdict = pipeline(settings)
        assert (verdict.errors, verdict.finding(self.DIFFERS)["line"]) == ([self.DIFFERS], 5)
        assert "m.engine" in str(command("deepstream", "check", "app/pgie.txt", "m.onnx").gaps)
        assert pipeline(settings, "--trt-save=elsewhere").errors == [self.DIFFERS]
        assert pipeline(settings, "--trt-engine=app/m.engine").errors == ["engine-stale"]
        (pytester.path / "app/m.manifest.json").unlink()
        assert pipeline(settings, "--trt-engine=app/m.engine").errors == []
        pasted = "--trt-build=--saveEngine=app/m.engine"
        assert pipeline(settings, pasted).errors == [self.DIFFERS]
        assert pipeline(settings, pasted, "--trt-save=elsewhere").rules() == []
        assert pipeline(settings).rules() == []
        (pytester.path / "app/m.engine").write_bytes(b"")
        assert pipeline(settings).rules("warning") == ["deepstream-engine-differs"]
        assert pipeline("model-engine-file=m.engine").errors == ["deepstream-engine-differs"]
