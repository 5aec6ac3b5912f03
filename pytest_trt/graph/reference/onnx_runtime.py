"""ONNX Runtime, on the CPU."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
import onnxruntime

from pytest_trt.facts.base import RunError, UnsupportedError
from pytest_trt.files.arrays import Arrays

# Errors that no other input values would avoid.
_LIMITS = re.compile("NOT_IMPLEMENTED|not supported|only supports?|Failed to allocate|bad_alloc")


def _threads() -> int:
    """Return this process's share of the cores. xdist's other workers are not always busy."""
    cores, workers = len(os.sched_getaffinity(0)), int(os.getenv("PYTEST_XDIST_WORKER_COUNT", "1"))
    return max(min(cores, 2 * cores // workers), 1)


class OnnxSession:
    def __init__(self, model: bytes, folder: Path) -> None:
        """`folder` holds the model's external data."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its exceptions say it all.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder)
        )
        # Its integer kernels saturate on some CPUs, and so would not give what the nodes say.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        # With no number, it would pin its threads to the same cores as the other workers do.
        options.intra_op_num_threads = _threads()
        # Idle threads would take the CPU from the other workers.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no base of their own.
            raise UnsupportedError(f"ONNX Runtime cannot load it: {error}") from None

    def run(self, inputs: Arrays) -> Arrays:
        try:
            values = self._session.run(None, inputs)
        except Exception as error:
            kind = UnsupportedError if _LIMITS.search(str(error)) else RunError
            raise kind(f"ONNX Runtime cannot run it: {error}") from None
        outputs = (each.name for each in self._session.get_outputs())
        return {name: np.asarray(value) for name, value in zip(outputs, values, strict=True)}
