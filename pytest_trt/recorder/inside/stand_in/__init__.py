"""With no GPU: a `tensorrt` with the names of the target's release, on top of TensorRT-RTX.

RTX parses and holds the network. Settings are only kept, and nothing is built here.
"""

from __future__ import annotations

import sys
from typing import Any

from ..journal import Journal
from . import builder, enums, network
from .base import Part, rtx

# Python code beside NVIDIA's extension module defines these.
_FUNCTIONS = ("nptype", "volume")
_OURS = (
    *(builder.Builder, builder.IBuilderConfig, builder.IOptimizationProfile, builder.ITimingCache),
    *(builder.IHostMemory, builder.Runtime, builder.ICudaEngine),
    *(network.INetworkDefinition, network.OnnxParser),
)


def fill(trt: Any, journal: Journal) -> None:
    """Give an empty module what the release that `journal` names has."""
    assert journal.stands_in_for is not None
    known = journal.known_names()
    ours = {kind.__name__: kind for kind in _OURS}
    Part._trt, Part._known, Part._journal = trt, known, journal
    for name in (*_FUNCTIONS, *(name for name in known if "." not in name)):
        if members := enums.members_of(name, known):
            setattr(trt, name, enums.make(name, members))
        else:
            setattr(trt, name, ours.get(name) or getattr(rtx, name, None) or _absent(name))
    for name, kind in ours.items():
        for member in (each.partition(".")[2] for each in known if each.startswith(f"{name}.")):
            if not hasattr(kind, member):
                setattr(kind, member, kind._missing(member))
    network.weaken_types()
    trt.get_plugin_registry = trt.get_builder_plugin_registry = network.PluginRegistry
    trt.__version__, trt._known_names = journal.stands_in_for, known
    trt.tensorrt = sys.modules["tensorrt.tensorrt"] = trt


def _absent(name: str) -> type:
    """Return a class to derive from, such as a calibrator's. Nothing here calls it back."""
    return type(name, (), {"__init__": lambda self, *arguments, **keywords: None})
