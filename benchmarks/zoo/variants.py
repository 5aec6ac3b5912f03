"""A model as each precision and each TensorRT needs it."""

import struct

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16


def halved(model):
    """Return the model in FP16 with FP32 inputs and outputs, for a strongly typed build."""
    return convert_float_to_float16(model, keep_io_types=True)


def calibration_inputs(folder):
    """Return photographs, and noise such as the checks generate."""
    photographs = np.load(folder / "calibration-224.npz")["images"]
    noise = np.random.default_rng(0).uniform(0.1, 1, photographs.shape).astype(np.float32)
    return [{"images": photographs}, {"images": noise}]


def quantize(source, target, inputs):
    """Write the model with symmetric INT8 Q/DQ nodes."""

    class Reader(quantization.CalibrationDataReader):
        def get_next(self, remaining=iter(inputs)):  # noqa: B008
            return next(remaining, None)

    options = {"ActivationSymmetric": True, "QuantizeBias": False}
    options["OpTypesToExcludeOutputQuantization"] = operators = ["Conv", "Gemm"]
    quantization.quantize_static(
        source,
        target,
        Reader(),
        op_types_to_quantize=operators,
        per_channel=True,
        extra_options=options,
    )


def calibration_cache(model, inputs):
    """Return the cache that TensorRT's min-max calibrator would write."""
    model = onnx.shape_inference.infer_shapes(model)
    floats = (v for v in model.graph.value_info if v.type.tensor_type.elem_type == 1)
    model.graph.output.extend(floats)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    largest = {}
    for feed in inputs:
        names = (output.name for output in session.get_outputs())
        for name, values in (*feed.items(), *zip(names, session.run(None, feed), strict=True)):
            largest[name] = max(largest.get(name, 1e-6), float(abs(values).max()))
    lines = (f"{name}: {struct.pack('>f', size / 127).hex()}" for name, size in largest.items())
    return "\n".join(("TRT-8503-MinMaxCalibration", *lines, ""))
