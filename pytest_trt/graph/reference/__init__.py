"""An ONNX model on the CPU: its exact outputs, and how far rounding moves them."""
