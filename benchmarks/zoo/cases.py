"""One engine of the zoo, with or without a fault, as a folder that pytest or `bisect` can run in."""

import importlib.util
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from zoo import ZOO, variants
from zoo.faults import FAULTS

FULL = importlib.util.find_spec("tensorrt") is not None
_FLAGS = {"fp32": "", "fp16": "--fp16", "int8-qdq": "--int8", "int8": "--int8 --calib=scales.cache"}


@dataclass(frozen=True)
class Case:
    home: Path
    model: str
    precision: str  # A key of _FLAGS.
    fault: str = ""

    def __str__(self):
        return "-".join(filter(None, (self.model, self.precision, self.fault)))

    @property
    def folder(self):
        return self.home / f"{'full' if FULL else 'rtx'}-{self}"

    @property
    def flags(self):
        if not FULL:
            return ZOO[self.model].flags
        cache = self.home / f"{self.model}-{self.precision}.cache"
        quick = f"--timingCacheFile={cache} --avgTiming=1 --tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN"
        return f"{ZOO[self.model].flags} {_FLAGS[self.precision]} {quick}"

    def write(self):
        """Write m.onnx. Return the nodes at fault, and the path of the model that is right."""
        self.folder.mkdir(exist_ok=True)
        source, planted = self.home / f"{self.model}.onnx", []
        if self.precision == "int8-qdq":
            source = self.home / f"{self.model}-qdq.onnx"
        model = onnx.load(source)
        if self.precision == "int8":
            scales = variants.calibration_cache(model, variants.calibration_inputs(self.home))
            (self.folder / "scales.cache").write_text(scales)
        if self.fault:
            seed = zlib.crc32(f"{self.model} {self.fault}".encode())
            planted = FAULTS[self.fault](model, np.random.default_rng(seed))
        if self.precision == "fp16" and not FULL:
            model = variants.halved(model)
        onnx.save(model, self.folder / "m.onnx")
        return planted, source

    def configure(self, settings):
        head = f'[models.m]\nonnx = "m.onnx"\nbuild = {json.dumps(self.flags)}'
        (self.folder / "pytest-trt.toml").write_text(
            f"{head}\n{ZOO[self.model].settings}\n{settings}"
        )
        (self.folder / "pytest.ini").write_text("")
