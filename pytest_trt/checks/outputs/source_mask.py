"""An export that has lost an optional mask matches its source model, which then gets none either.

So the source model is asked what a mask would change.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import Standard, mismatches
from pytest_trt.runtime.dtypes import Array
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed, feeds
from pytest_trt.session.onnx_model import OnnxModel
from pytest_trt.session.source_model import SourceModel

_PADDING_MASK = re.compile(r"(attention_|attn_|input_|\w*pad(ding)?_)?mask")


def dropped_mask(
    session: ModelSession, source: SourceModel, own: OnnxModel | None
) -> Iterator[Finding]:
    """Yield a finding if callers can batch texts, and padding them changes the answers."""
    masks = [name for name in source.unused if _PADDING_MASK.fullmatch(name)]
    if not masks or (found := _batch_of_texts(session)) is None:
        return
    feed, tokens = found
    ids, use = feed.arrays[tokens].copy(), own.uses().get(tokens) if own else None
    kept = np.ones(ids.shape, bool)
    kept[1:, ids.shape[1] // 2 :] = False
    # A model may find the padding by its id, and then needs no mask.
    ids[~kept] = use.equals[0] if use and use.equals else 0
    padded = replace(feed, arrays=feed.arrays | {tokens: ids})
    for mask in masks:
        if changed := _changed_by(session, source, padded, mask, kept):
            yield RULES["source-mismatch"].finding(
                f"{source.label} takes {quote(mask)}, and the export has no such input.\n"
                f"With half of a row of {quote(tokens)} as padding, {quote(changed)} is wrong for "
                f"that row's own tokens.\nIn {feed}.",
                tensor=mask,
                remedy="Export it with a mask that has some padding. If callers never pad, return "
                "a model that takes no mask.",
            )
            return


def _batch_of_texts(session: ModelSession) -> tuple[Feed, str] | None:
    """Return a request with several rows of tokens whose length can vary, and their input."""
    inputs = session.bindings().inputs
    if any("mask" in tensor.name.lower() for tensor in inputs):
        return None
    texts = [t.name for t in inputs if t.dtype in ("INT32", "INT64") and t.shape[1:] == (DYNAMIC,)]
    several = ((f, n) for n in texts[:1] for f in feeds(session) if min(f.arrays[n].shape) > 1)
    return next(several, None)


def _changed_by(
    session: ModelSession, source: SourceModel, feed: Feed, mask: str, kept: Array
) -> str | None:
    """Return an output that the mask changes, but for what it gives at the padding itself."""

    def differing(keeps: Array) -> list[str]:
        values = ~keeps if "pad" in mask else keeps.astype(np.int64)
        masked = source.answer(replace(feed, arrays=feed.arrays | {mask: values}), plain.outputs)
        ours, theirs = (_at(kept, each.outputs) for each in (masked, plain))
        standard = Standard(plain.precision or "FP32", session.settings.outputs)
        return [each.name for each in mismatches(ours, theirs, standard)]

    try:
        plain = source.answer(feed)
        # If a mask that hides nothing changes an output, it is not the mask that we took it for.
        return None if differing(np.ones_like(kept)) else next(iter(differing(kept)), None)
    except Blocked:  # The source model takes no such mask.
        return None


def _at(kept: Array, outputs: Arrays) -> Arrays:
    """Return the outputs for the real tokens. One with the tokens on a later axis is left out."""
    found = {}
    for name, array in outputs.items():
        if array.shape[:2] == kept.shape:
            found[name] = array[kept]
        elif kept.shape[1] not in array.shape[1:]:
            found[name] = array
    return found
