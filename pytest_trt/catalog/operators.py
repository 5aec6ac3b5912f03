"""What each release's ONNX parser has: operators, types, and the ways to use them.

Each of these is a *feature*, named in words: "the operator Gelu", "the type BFLOAT16" or "Pad with
axes". `tools/catalog/operators.py` derives `operators.json`, which names its revisions.
"""

from __future__ import annotations

from pytest_trt.catalog import RELEASES, Version, listed
from pytest_trt.catalog.spans import table

# Only a weakly typed build converts a node's inputs to one type.
MIXED_FLOATS = "nodes that mix float types"
MIXED_INTEGERS = "nodes that mix INT32 and INT64"
MIXED = (MIXED_FLOATS, MIXED_INTEGERS)
_WEAK = {
    MIXED_FLOATS: tuple(each for each in RELEASES if each < (11, 0)),
    MIXED_INTEGERS: tuple(each for each in RELEASES if each < (10, 0)),
}
# From the notes of the releases that follow the table, up to 11.4.
_LATER: dict[str, Version] = {"the operator DFT": (11, 2), "GridSample with 5 axes": (11, 2)}


def releases_with(feature: str) -> tuple[Version, ...]:
    """Return the releases that have a feature, oldest first."""
    if refusing := table("operators").get(f"refuses {feature}"):
        return tuple(each for each in RELEASES if each not in refusing)
    if feature in _LATER:
        return (_LATER[feature],)
    return _WEAK.get(feature) or table("operators").get(feature, ())


def has(version: Version, feature: str) -> bool:
    if feature in _LATER:
        return version >= _LATER[feature]
    return listed(version) in releases_with(feature)


def ignores(version: Version, feature: str) -> bool:
    """Return whether a release takes a node with this feature, and computes something else."""
    return listed(version) in table("operators").get(f"ignores {feature}", ())


def is_ever_refused(typed_operator: str) -> bool:
    """Return whether some release refuses an operator of a type, as in "TopK of INT32"."""
    return f"refuses {typed_operator}" in table("operators")
