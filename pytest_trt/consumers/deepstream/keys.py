"""The keys that nvinfer knows, their defaults, and when two values mean the same."""

from __future__ import annotations

import math
import re

# fmt: off
# The default of a number is a number. That of a name, a path or a list is empty.
PROPERTY: dict[str, str] = {
    **dict.fromkeys((
        "classifier-async-mode", "classifier-threshold", "cluster-mode",
        "crop-objects-to-roi-boundary", "disable-output-host-copy", "dump-input-tensor",
        "dump-output-tensor", "enable-dbscan", "enable-dla", "force-implicit-batch-dim", "gpu-id",
        "input-object-max-height", "input-object-max-width", "input-object-min-height",
        "input-object-min-width", "input-tensor-from-meta", "interval", "is-classifier",
        "maintain-aspect-ratio", "model-color-format", "network-input-order", "network-mode",
        "network-type", "num-detected-classes", "offsets", "output-instance-mask",
        "output-tensor-meta", "overwrite-input-tensor", "overwrite-output-tensor",
        "raw-output-file-write", "scaling-compute-hw", "scaling-filter",
        "segmentation-output-order", "segmentation-threshold", "stabilize-buffer-count",
        "strongly-typed", "symmetric-padding", "uff-input-order", "use-dla-core", "warmup-engine",
        "workspace-size",
    ), "0"),
    **dict.fromkeys(("auto-inc-mem", "batch-size", "net-scale-factor", "process-mode"), "1"),
    **dict.fromkeys((
        "classifier-type", "custom-lib-path", "custom-network-config", "dynamic-properties",
        "engine-create-func-name", "filter-out-class-ids", "gie-unique-id", "infer-dims",
        "input-dims", "int8-calib-file", "ip-tensor-file", "labelfile-path",
        "layer-device-precision", "max-gpu-mem-per", "mean-file", "model-engine-file",
        "model-file", "onnx-file", "op-tensor-files", "operate-on-class-ids", "operate-on-gie-id",
        "output-blob-names", "output-io-formats", "parse-bbox-func-name",
        "parse-bbox-instance-mask-func-name", "parse-classifier-func-name",
        "parse-segmentation-func-name", "proto-file", "secondary-reinfer-interval",
        "tensor-meta-pool-size", "tlt-encoded-model", "tlt-model-key", "uff-file",
        "uff-input-blob-name", "uff-input-dims",
    ), ""),
}
CLASS: dict[str, str] = {
    **dict.fromkeys((
        "dbscan-min-score", "detected-max-h", "detected-max-w", "detected-min-h", "detected-min-w",
        "eps", "group-threshold", "minBoxes", "post-cluster-threshold", "roi-bottom-offset",
        "roi-top-offset",
    ), "0"),
    "pre-cluster-threshold": "0.2", "threshold": "0.2", "nms-iou-threshold": "0.3", "topk": "-1",
    "border-color": "", "bg-color": "",
}
# fmt: on

# Only a key file may have these. In YAML, the other key has to be written.
LEGACY = {
    "input-dims": "infer-dims",
    "uff-input-dims": "infer-dims",
    "is-classifier": "network-type",
    "enable-dbscan": "cluster-mode",
    "threshold": "pre-cluster-threshold",
}
# By network-type, the key that replaces nvinfer's own parser.
PARSERS = {
    0: "parse-bbox-func-name",
    1: "parse-classifier-func-name",
    2: "parse-segmentation-func-name",
    3: "parse-bbox-instance-mask-func-name",
}
DEFAULTS = PROPERTY | CLASS

# Ways to write 1/255 differ from the sixth digit on, which is far less than one level of a pixel.
_CLOSE = 1e-5
_WORDS = {"true": "1", "false": "0"}


def same(key: str, one: str, other: str) -> bool:
    """Return whether two values of a key have the same effect."""
    if not DEFAULTS[key]:  # The lists among these name layers, in any order.
        return _parts(one) == _parts(other)
    first, second = _numbers(key, one), _numbers(key, other)
    if first is None or second is None:
        return one == other
    return len(first) == len(second) and all(
        math.isclose(a, b, rel_tol=_CLOSE) for a, b in zip(first, second, strict=True)
    )


def _parts(text: str) -> set[str]:
    return {part.strip() for part in text.split(";")} - {""}


def _numbers(key: str, text: str) -> list[float] | None:
    """Return the numbers, or none at all for zeros."""
    parts = (part.strip() for part in re.split(r"\s#", text)[0].split(";"))
    try:
        numbers = [float(_WORDS.get(part, part)) for part in parts if part]
    except ValueError:
        return None
    if key == "scaling-filter" and numbers == [6]:  # "Default", which is 0, the nearest pixel.
        return []
    return numbers if any(numbers) else []
