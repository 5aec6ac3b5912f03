"""The flags that each release's trtexec takes. It stops at any other.

`tools/catalog/flags.py` derives `flags.json`, which names the revisions that it was read from.
"""

from __future__ import annotations

from pytest_trt.catalog import Version
from pytest_trt.catalog.spans import table


def releases_with(flag: str) -> tuple[Version, ...]:
    """Return the releases whose trtexec takes something, oldest first.

    That is a flag (`--fp16`), one of its values (`--tacticSources=CUDNN`), a name in a list of
    formats or layers (`type bf16`, `format hwc16`), or one of these ways to write a value:

    - `typed formats`: an I/O format is `fp16:chw`. With `plain formats`, it is `chw`.
    - `size units`: a pool's size may end in B, K, M or G. Other releases ignore the letter.
    - `MiB by default`: with `size units`, a size with no letter is in MiB, and not in bytes.
    - `scalar shapes`: a shape may be `scalar`.
    - `wildcards`: the name of an input or a layer may have a `*` in it.
    """
    return table("flags").get(flag, ())


def values_of(flag: str) -> list[str]:
    """Return the values that some release takes for a flag, if the table lists them."""
    return [name.partition("=")[2] for name in table("flags") if name.startswith(f"{flag}=")]
