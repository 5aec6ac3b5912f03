"""Plan headers made to order, and other people's real files where they are at hand."""

import os
import struct
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
PUBLIC = Path(os.environ.get("PUBLIC_FILES", SHARED / "public-files")).absolute()


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"the public file {name} is not here; PUBLIC_FILES names their folder")
    return PUBLIC / name


def plan_bytes(version="10.3.0.26", *, rtx=False, body=b"\0" * 100):
    """Return the header of a plan of TensorRT 8.6 or later, in front of `body`."""
    magic = b"vtrt" if rtx else b"ftrt"
    head = magic + struct.pack("<IQQ", 0, 2, 64 + len(body)) + bytes(map(int, version.split(".")))
    return head.ljust(64, b"\0") + body


def with_prefix(plan, metadata=b'{"description": "Ultralytics YOLO", "stride": 32}'):
    return struct.pack("<i", len(metadata)) + metadata + plan


def damaged(plan, share):
    """Return `plan` with 4 KiB zeroed, `share` of the way in. Never execute the result."""
    start = 64 + int((len(plan) - 64 - 4096) * share)
    return plan[:start] + bytes(4096) + plan[start + 4096 :]
