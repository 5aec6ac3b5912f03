"""The architectures on which tolerances and `bisect` are measured."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    inputs: dict  # Each input's shape, without the batch axis.
    settings: str = ""
    batch: int = 4  # The largest.
    full_only: bool = False  # TensorRT-RTX lacks its plugin.

    @property
    def flags(self):
        def listed(batch):
            return ",".join(
                f"{n}:{'x'.join(map(str, (batch, *s)))}" for n, s in self.inputs.items()
            )

        most = listed(self.batch)
        return f"--minShapes={listed(1)} --optShapes={most} --maxShapes={most}"


def _images(size, **keywords):
    return Entry({"images": (3, size, size)}, f'samples = "../photo-{size}.npz"', **keywords)


def _tokens(vocabulary):
    inputs = dict.fromkeys(("input_ids", "attention_mask"), (64,))
    return Entry(inputs, f"inputs.input_ids = {{ min = 0, max = {vocabulary - 1} }}")


PRETRAINED = {
    "resnet18": _images(224),
    "dinov2": _images(224),
    "detr": _images(320, batch=2),
    "minilm": _tokens(30522),
    "whisper": Entry({"features": (80, 3000)}, batch=2),
    "distilgpt2": _tokens(50257),
}
RANDOM = {
    "mobilenet": _images(224),
    "efficientnet": _images(224),
    "convnext": _images(224),
    "swin": _images(224),
    "segmenter": _images(224),
    "lstm": Entry({"frames": (50, 40)}),
    "yolo-plugin": _images(320, full_only=True),
}
ZOO = PRETRAINED | RANDOM


def exported(folder, models, quantized=False):
    """Write the models that the folder lacks."""
    if absent := [name for name in models if not (folder / f"{name}.onnx").exists()]:
        command = [sys.executable, "-m", "zoo.export", folder, *absent]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    if quantized and "resnet18" in models and not (folder / "resnet18-qdq.onnx").exists():
        from zoo.variants import calibration_inputs, quantize

        quantize(folder / "resnet18.onnx", folder / "resnet18-qdq.onnx", calibration_inputs(folder))
