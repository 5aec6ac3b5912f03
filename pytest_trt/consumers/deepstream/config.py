"""The settings of an nvinfer config that bear on the engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_trt.consumers.deepstream.parse import Properties
from pytest_trt.consumers.source import misspelt
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote

MAX_BATCH = 1024
COLOURS = ("RGB", "BGR", "GRAY")
ORDERS = ("NCHW", "NHWC")
_LEGACY_DIMS = ("input-dims", "uff-input-dims")
_SOURCES = ("onnx-file", "tlt-encoded-model", "uff-file", "model-file", "engine-create-func-name")
_CHECKED = (
    *("batch-size", "infer-dims", "network-input-order", "model-color-format", "offsets"),
    *("output-blob-names", "model-engine-file", "input-tensor-from-meta", "custom-lib-path"),
    *("network-type", "parse-bbox-func-name", "onnx-file", "labelfile-path"),
    "num-detected-classes",
)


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
    can_rebuild: bool
    parses_boxes: bool  # With nvinfer's own parser.
    detects: bool
    classifies: bool
    has_classifier_parser: bool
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
        kind = kind if "network-type" in keys else int(given.flag("is-classifier"))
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
            can_rebuild=any(keys.get(key) for key in _SOURCES),
            parses_boxes=kind == 0
            and "num-detected-classes" in keys
            and not (keys.get("parse-bbox-func-name") and keys.get("custom-lib-path")),
            detects=kind in (0, 3),
            classifies=kind == 1,
            has_classifier_parser=bool(keys.get("parse-classifier-func-name")),
            classes=classes if "num-detected-classes" in keys else None,
            labels=given.text("labelfile-path"),
        )

    def finding(
        self, rule: str, key: str, message: str, remedy: str | None, tensor: str | None = None
    ) -> Finding:
        return self.properties.source.finding(rule, (key,), message, remedy, tensor)

    def write(self, key: str, value: object) -> str:
        return f"Write {self.properties.setting(key, value)}"

    def ignored_keys(self) -> Iterator[Finding]:
        """nvinfer logs a key that it does not know, and goes on with the default."""
        for key in (key for key in self.properties.values if key not in _CHECKED):
            meant = misspelt(key.replace("_", "-"), _CHECKED)
            if self.properties.yaml and key in _LEGACY_DIMS:
                meant = "infer-dims"
            if meant and not key.startswith(";"):  # As some comment a line out.
                message = f"nvinfer ignores the key {quote(key)}."
                yield self.finding("consumer-field-unknown", key, message, f"Write {meant}.")
        for key, line in self.properties.outside:
            if key in _CHECKED:
                message = f"nvinfer ignores {key} outside the property group."
                yield self.properties.source.finding(
                    "consumer-field-unknown", line, message, "Move it into that group."
                )
