"""Judge an nvinfer config's label file and class count by the model's classes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.files.labels import label_rows
from pytest_trt.rules.contract.labels import differences

_RULE = "deepstream-labels-mismatch"
_FILE, _COUNT = "labelfile-path", "num-detected-classes"


def judge_labels(
    config: NvinferConfig, folder: Path, engine: Snapshot
) -> Iterator[Finding | NotVerified]:
    """`folder` is the config's."""
    known = engine.labels.names if engine.labels else ()
    if config.detects and known and config.classes not in (None, len(known)):
        message = f"{_COUNT} is {config.classes}, and the model has {len(known)} class names."
        yield config.finding(_RULE, _COUNT, message, config.write(_COUNT, len(known)))
    if not config.labels or not (config.classifies or (config.detects and known)):
        return
    try:
        rows = label_rows(folder / config.labels)
    except ValueError as error:  # It may be there only where the config is deployed.
        yield NotVerified(f"the labels in {quote(config.labels)}, since {error}")
        return
    if config.detects:
        yield from _judge_names(config, [row[0] for row in rows], known)
    elif config.has_classifier_parser:  # It may take the names in either form.
        listed = rows[0] if len(rows) == 1 else [row[0] for row in rows]
        yield from _judge_names(config, listed, known) if len(engine.outputs) == 1 else ()
    elif faults := list(_judge_widths(config, rows, engine)):
        yield from faults
    elif len(engine.outputs) == 1 and rows:
        yield from _judge_names(config, rows[0], known)


def _judge_names(
    config: NvinferConfig, listed: list[str], known: tuple[str, ...]
) -> Iterator[Finding]:
    if changed := known and differences(_plain(known), _plain(listed)):
        index, in_model, in_file = changed[0]
        more = f" {len(changed) - 1} more differ." if changed[1:] else ""
        message = (
            f"class {index} is {in_file} in {quote(config.labels)}, and {in_model} in the model."
        )
        remedy = "List the model's classes in their order, or name this file in its `labels`."
        yield config.finding(_RULE, _FILE, message + more, remedy)


def _plain(names: list[str] | tuple[str, ...]) -> list[str]:
    return [name.lower().replace("_", " ") for name in names]


def _judge_widths(
    config: NvinferConfig, rows: list[list[str]], engine: Snapshot
) -> Iterator[Finding]:
    """nvinfer's own parser takes a line for each output, whose axis 1 holds the classes."""
    for index, tensor in enumerate(engine.outputs.values()):
        width, listed = (*tensor.observed_shape, None, None)[1], (*rows[index:], [])[0]
        if isinstance(width, int) and width > 0 and width != len(listed):
            message = (
                f"{quote(tensor.name)} scores {width} classes, and line {index + 1} of "
                f"{quote(config.labels)} has {count(len(listed), 'name')}."
            )
            remedy = "Write one line for each output, with semicolons between its names."
            yield config.finding(_RULE, _FILE, message, remedy, tensor.name)
