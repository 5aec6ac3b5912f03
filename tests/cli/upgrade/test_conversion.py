import shlex

import numpy as np
import pytest
from support import zoo

from pytest_trt.cli.upgrade.conversion import precision_lost
from pytest_trt.selection.choice import select
from pytest_trt.session.model_files import ModelFiles
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project


@pytest.fixture
def remedy(pytester):
    def of(precision, line, more="", file="m.onnx", spec=None):
        (spec or zoo.relu()).save(pytester.path / file)
        settings = f'[models.m]\nonnx = "{file}"\nbuild = "{zoo.BATCH} {line}"\n{more}'
        (pytester.path / "pytest-trt.toml").write_text(settings)
        (model,) = select(Projects(load_project(pytester.path)), Options(configured=True))
        lost, files = (precision, ""), ModelFiles(model)
        return precision_lost(lost, model, files, model.line.words, lambda path: path).remedy

    return of


def words(remedy):
    return shlex.split(remedy.split("\n")[1])


@pytest.mark.parametrize(
    ("precision", "line", "word"),
    [
        ("FP16", "--fp16", "--keep_io_types"),
        ("BF16", "--bf16", "--low_precision_type=bf16"),
        ("FP16", "--fp16 --precisionConstraints=obey --layerPrecisions=a.*:fp32", r"^a\..*$"),
        ("INT8", "--int8 --calib=c.cache", "--calibration_cache_path=c.cache"),
        ("INT8", "--int8 --calib=c.cache", "--high_precision_dtype=fp32"),
        ("INT8", "--int8 --fp16 --calib=c.cache", "--high_precision_dtype=fp16"),
        ("INT8", "--int8", "--calibration_shapes=x:1x3"),
    ],
)
def test_the_command_follows_the_flags(remedy, precision, line, word):
    assert word in words(remedy(precision, line))


def test_bindings_that_flags_make_fp16_are_converted_too(remedy):
    line = "--fp16 --inputIOFormats=fp16:chw --outputIOFormats=fp16:chw"
    assert "--keep_io_types" not in words(remedy("FP16", line))


@pytest.mark.parametrize(("pattern", "data"), [("s", "s"), ("s/a*.npz", "s/a.npz")])
def test_it_gets_the_models_samples_and_no_others(remedy, pytester, pattern, data):
    folder = pytester.mkdir("s")
    for name in "ab":
        np.savez(folder / name, x=np.ones((1, 3), "f"))
    assert f"--calibration_data={data}" in words(remedy("FP16", "--fp16", f'samples = "{pattern}"'))


@pytest.mark.parametrize(
    ("precision", "flag"), [("FP16", "providers"), ("INT8", "calibration_eps")]
)
def test_a_plugin_needs_tensorrt_and_has_no_reference(remedy, precision, flag):
    spec = zoo.Spec("(float[N,3] x) => (float[N,3] y) { y = EfficientNMS_TRT(x) }", opset=17)
    text = remedy(precision, "", spec=spec)
    assert f"--{flag} trt cpu" in text
    assert "only TensorRT has EfficientNMS_TRT" in text
    assert "reference" not in text


def test_a_name_with_a_space_stays_one_word(remedy):
    text = remedy("FP16", "--fp16 '--onnx=my m.onnx'", file="my m.onnx")
    assert "--output_path=my m.fp16.onnx" in words(text)
    assert "'--onnx=my m.fp16.onnx'" in text
