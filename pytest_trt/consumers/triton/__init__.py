"""Triton's TensorRT backend, as its source has it. docs/reference/triton.md names the revisions."""
