"""What an ONNX model asks of TensorRT's parser. It is the same for every target."""

from __future__ import annotations

from pytest_trt.facts.base import Record


class FeatureUse(Record, frozen=True):
    """`first` is the first place that needs a feature, as a message names it."""

    first: str
    count: int = 1


class Refusal(Record, frozen=True):
    """What TensorRT-RTX's parser has against a node, which needs these `features`."""

    node: str
    reason: str
    features: tuple[str, ...]


class Features(Record, frozen=True, tag=True):
    """`used` is by feature, and `plugins` by a plugin's name."""

    used: dict[str, FeatureUse]
    plugins: dict[str, FeatureUse]
    refusals: tuple[Refusal, ...] = ()
