"""Gate an engine on your own metric, over a folder of data with one subfolder for each class."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.metrics import accuracy_score

HERE = Path(__file__).parent
BATCH = 32


@pytest.fixture(scope="module")
def data():
    files = sorted(HERE.glob("data/*/*.npy"))
    assert files, "Run export.py first."
    return np.stack([np.load(file) for file in files]), [int(file.parent.name) for file in files]


@pytest.fixture
def predicted(trt_context, data):
    images, _ = data
    batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
    return np.concatenate([trt_context.run(images=each)["logits"].argmax(1) for each in batches])


def test_top_1_accuracy(predicted, data):
    _, labels = data
    assert accuracy_score(labels, predicted) >= 0.89


def test_top_1_agreement_with_the_onnx_model(predicted, data):
    images, _ = data
    (logits,) = onnxruntime.InferenceSession(HERE / "digits.onnx").run(None, {"images": images})
    assert accuracy_score(logits.argmax(1), predicted) >= 0.99
