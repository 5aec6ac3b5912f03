"""Write build/detector.onnx, a stand-in for a real export. `--masks` adds an output."""

import sys
from pathlib import Path

import onnx

masks = "--masks" in sys.argv
model = onnx.parser.parse_model(f"""
    <ir_version: 9, opset_import: ["": 17]>
    detector (float[batch, 3, 64, 64] images)
        => (float[batch, 3] scores {", float[batch, 3, 64, 64] masks" if masks else ""}) {{
        pooled = GlobalAveragePool (images)
        scores = Flatten (pooled)
        {"masks = Sigmoid (images)" if masks else ""}
    }}
""")
Path("build").mkdir(exist_ok=True)
onnx.save(model, "build/detector.onnx")
