"""An engine's bindings, worked out from its ONNX graph with no TensorRT and no weights."""
