"""Build build/classifier.engine from classifier.onnx. This knows nothing of pytest-trt."""

import argparse
from pathlib import Path

import tensorrt as trt

parser = argparse.ArgumentParser()
parser.add_argument("--half", action="store_true")
parser.add_argument("--max-batch", type=int, default=8)
arguments = parser.parse_args()

logger = trt.Logger(trt.Logger.WARNING)
builder = trt.Builder(logger)
network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
onnx_parser = trt.OnnxParser(network, logger)
if not onnx_parser.parse_from_file("classifier.onnx"):
    raise SystemExit(str(onnx_parser.get_error(0)))

config = builder.create_builder_config()
if arguments.half and builder.platform_has_fast_fp16:
    config.set_flag(trt.BuilderFlag.FP16)
profile = builder.create_optimization_profile()
profile.set_shape("images", (1, 3, 32, 32), (1, 3, 32, 32), (arguments.max_batch, 3, 32, 32))
config.add_optimization_profile(profile)

plan = builder.build_serialized_network(network, config)
if plan is None:
    raise SystemExit("TensorRT cannot build classifier.onnx.")
Path("build").mkdir(exist_ok=True)
Path("build/classifier.engine").write_bytes(plan)
