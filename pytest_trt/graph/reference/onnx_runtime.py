"""ONNX Runtime, on the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime

from pytest_trt.facts.base import RunError
from pytest_trt.files.arrays import Arrays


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
        # Idle threads would take the CPU from the other workers.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no base of their own.
            raise RunError(f"ONNX Runtime cannot load it: {error}") from None

    def run(self, inputs: Arrays) -> Arrays:
        try:
            values = self._session.run(None, inputs)
        except Exception as error:
            raise RunError(f"ONNX Runtime cannot run it: {error}") from None
        outputs = (each.name for each in self._session.get_outputs())
        return {name: np.asarray(value) for name, value in zip(outputs, values, strict=True)}
