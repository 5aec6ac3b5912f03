"""The settings of an nvinfer config that bear on the engine."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_trt.consumers.deepstream.keys import PARSERS
from pytest_trt.consumers.deepstream.parse import Properties
from pytest_trt.facts.findings import Finding

MAX_BATCH = 1024
COLOURS = ("RGB", "BGR", "GRAY")
ORDERS = ("NCHW", "NHWC")
_LEGACY_DIMS = ("input-dims", "uff-input-dims")
_SOURCES = ("onnx-file", "tlt-encoded-model", "uff-file", "model-file", "engine-create-func-name")


@dataclass(frozen=True)
class NvinferConfig:
    properties: Properties
    batch: int
    dims: tuple[int, ...] | None  # Channels, height and width, whatever the order.
    dims_key: str
    order: int
    colour: int
    offsets: int  # How many.
    outputs: list[str]
    engine: str
    onnx: str
    preprocessed: bool  # By nvdspreprocess, so that nvinfer does not make the input.
    has_library: bool
    sources: tuple[str, ...]  # The keys that give nvinfer something to build an engine from.
    kind: int  # The network-type.
    parser: str  # The function that takes the place of nvinfer's own parser.
    classes: int | None
    labels: str

    @classmethod
    def from_properties(cls, given: Properties) -> NvinferConfig:
        keys = given.values
        dims_key, dims = "infer-dims", None
        if dims_key in keys:
            dims = given.numbers(dims_key, (3, 224, 224))
        elif legacy := [key for key in keys if key in _LEGACY_DIMS and not given.yaml]:
            dims_key = legacy[-1]
            dims = given.numbers(dims_key, (3, 224, 224, 0))[:3]
        kind = given.number("network-type", 0, (0, 1, 2, 3, 100), "0, 1, 2, 3 or 100")
        kind = kind if "network-type" in keys or given.yaml else int(given.flag("is-classifier"))
        classes = given.number("num-detected-classes", 0, range(1 << 31), "a whole number")
        return cls(
            properties=given,
            batch=given.number("batch-size", 1, range(1, MAX_BATCH + 1), f"1..{MAX_BATCH}"),
            dims=dims if dims and all(dims) else None,
            dims_key=dims_key,
            order=given.number("network-input-order", 0, (0, 1), "0 (NCHW) or 1 (NHWC)"),
            colour=given.number("model-color-format", 0, (0, 1, 2), "0 (RGB), 1 (BGR) or 2 (GRAY)"),
            offsets=len(given.texts("offsets")),
            outputs=given.texts("output-blob-names"),
            engine=given.text("model-engine-file"),
            onnx=given.text("onnx-file"),
            preprocessed=given.flag("input-tensor-from-meta"),
            has_library=bool(given.text("custom-lib-path")),
            sources=tuple(key for key in _SOURCES if keys.get(key)),
            kind=kind,
            parser=(keys.get("custom-lib-path") and keys.get(PARSERS.get(kind, ""))) or "",
            classes=classes if "num-detected-classes" in keys else None,
            labels=given.text("labelfile-path"),
        )

    @property
    def builder(self) -> str:
        """The function that takes the place of nvinfer's own builder."""
        return self.properties.text("engine-create-func-name") if self.has_library else ""

    @property
    def builds_onnx(self) -> bool:
        """Whether nvinfer builds `onnx-file` when it has no engine. A TAO model comes first."""
        return bool(self.onnx) and (bool(self.builder) or "tlt-encoded-model" not in self.sources)

    @property
    def detects(self) -> bool:
        return self.kind in (0, 3)

    @property
    def classifies(self) -> bool:
        return self.kind == 1

    def finding(
        self, rule: str, key: str, message: str, remedy: str | None, tensor: str | None = None
    ) -> Finding:
        return self.properties.source.finding(rule, (key,), message, remedy, tensor)

    def write(self, key: str, value: object) -> str:
        return f"Write {self.properties.setting(key, value)}"
