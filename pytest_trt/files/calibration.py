"""TensorRT's INT8 calibration caches."""

from __future__ import annotations

import re
import struct
from pathlib import Path


def read_scales(path: Path) -> dict[str, float]:
    """Return the size of one INT8 step by tensor name. Each is stored as a float's hex digits."""
    lines = re.findall(r"(?m)^(.+): ([0-9a-fA-F]{1,8})\s*$", path.read_text("utf-8-sig", "replace"))
    scales = {name: struct.unpack(">f", bytes.fromhex(bits.zfill(8)))[0] for name, bits in lines}
    return {name: scale for name, scale in scales.items() if 0 < scale < 1e30}
