"""ONNX models on the CPU. This code runs in the worker."""
