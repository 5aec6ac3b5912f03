"""Train a digit classifier, and write digits.onnx and a folder of labelled test images.

The images are the UCI "Optical Recognition of Handwritten Digits" data (E. Alpaydin and C. Kaynak,
CC BY 4.0), which comes with scikit-learn.
"""

from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

digits = load_digits()
images, labels = np.float32(digits.images / 16), digits.target
trained = LogisticRegression(max_iter=1000).fit(images[:1000].reshape(-1, 64), labels[:1000])

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    digits (float[batch, 8, 8] images) => (float[batch, 10] logits) {
        flat = Flatten(images)
        logits = Gemm<transB = 1>(flat, weights, bias)
    }
""")
for name, values in (("weights", trained.coef_), ("bias", trained.intercept_)):
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
onnx.save(model, "digits.onnx")

# `images` is the model's input. Any other array is a label.
Path("data").mkdir(exist_ok=True)
for start in range(1000, len(images), 100):
    rows = slice(start, start + 100)
    np.savez(f"data/{start}.npz", images=images[rows], digit=labels[rows])
