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
trained = LogisticRegression(max_iter=1000).fit(images[:1500].reshape(-1, 64), labels[:1500])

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

for index in range(1500, len(images)):
    folder = Path("data", str(labels[index]))
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{index}.npy", images[index])
