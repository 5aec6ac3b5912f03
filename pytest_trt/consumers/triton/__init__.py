"""Triton's TensorRT backend, as its source has it. docs/reference.md names the revisions."""
