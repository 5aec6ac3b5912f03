"""The plugins that come with TensorRT, by the name that an ONNX node's `op_type` has.

`tools/catalog/plugins.py` derives `plugins.json`, which names the revisions that it was read from.
"""

from __future__ import annotations

from pytest_trt.catalog import Version
from pytest_trt.catalog.spans import table

_NMS = "ONNX's NonMaxSuppression, or EfficientNMS_TRT"
# NVIDIA names a layer in each plugin's README or warning at v10.16. These are its ONNX operators.
_INSTEAD = {
    **dict.fromkeys(("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "NMS_TRT", "NMSDynamic_TRT"), _NMS),
    "EfficientNMS_ONNX_TRT": "ONNX's NonMaxSuppression",
    "BatchTilePlugin_TRT": "ONNX's Tile",
    "Clip_TRT": "ONNX's Clip",
    "CropAndResize": "CropAndResizeDynamic",
    "CustomGeluPluginDynamic": "ONNX's Add and Gelu",
    "LReLU_TRT": "ONNX's LeakyRelu",
    "Normalize_TRT": "ONNX's normalization operators",
    "SpecialSlice_TRT": "ONNX's Slice",
    "Split": "ONNX's Split",
    # The changelog of 8.6 removes these, since the diffusion demo no longer needs them.
    **dict.fromkeys(
        ("GroupNorm", "LayerNorm", "SeqLen2Spatial", "SplitGeLU", "fMHA_V2", "fMHCA"),
        "the model's own ONNX operators",
    ),
}


def releases_with(name: str) -> tuple[Version, ...]:
    """Return the releases that register a plugin, oldest first. It is empty for a user's own."""
    return table("plugins").get(name, ())


def instead(name: str) -> str | None:
    """Return what takes the place of a removed plugin, to follow "Use", if NVIDIA names it."""
    return _INSTEAD.get(name)
