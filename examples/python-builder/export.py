"""Write classifier.onnx: a small image classifier with random weights and a dynamic batch."""

import numpy as np
import onnx

model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 17]>
    classifier (float[batch, 3, 32, 32] images) => (float[batch, 10] scores) {
        convolved = Conv <pads = [1, 1, 1, 1]> (images, kernel)
        active = Relu (convolved)
        pooled = GlobalAveragePool (active)
        features = Flatten (pooled)
        logits = MatMul (features, weights)
        scores = Softmax (logits)
    }
""")
random = np.random.default_rng(0)
for name, shape in {"kernel": (16, 3, 3, 3), "weights": (16, 10)}.items():
    values = random.normal(0, 0.1, shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, "classifier.onnx")
