"""The checks that read a consumer's config, on a real engine."""

import pytest
from support import machine

UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.mark.parametrize("batch", [4, 5])
@pytest.mark.gpu
@pytest.mark.builder
def test_consumers_and_class_names_on_a_loaded_engine(pytester, gate, real_relu, batch):
    files = {
        "config.pbtxt": f'platform: "tensorrt_plan"\nmax_batch_size: {batch}',
        "pgie.txt": f"[property]\ninput-tensor-from-meta=1\nbatch-size={batch}\n"
        "model-engine-file=m.engine",
        "labels.txt": "cat\ndog\nfox",
        "pytest-trt.toml": '[models.m]\ntriton = "config.pbtxt"\ndeepstream = "pgie.txt"\n'
        'labels = "labels.txt"',
    }
    for name, text in files.items():
        (pytester.path / name).write_text(text)
    refused = {"m.engine::deepstream"} if batch > 4 else set()
    if batch > 4 or machine.installed().rtx:  # Triton cannot load a plan of TensorRT-RTX.
        refused.add("m.engine::triton")
    assert set(gate(*UPDATE).ids("failed")) == refused
    (pytester.path / "labels.txt").write_text("dog\ncat\nfox")
    assert gate("--trt-engine=m.engine", "-k", "contract").errors == ["labels-changed"]
