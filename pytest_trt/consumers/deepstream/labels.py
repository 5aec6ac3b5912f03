"""Judge an nvinfer config's label file and class count by the model's classes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_trt.consumers import label_files
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.keys import PARSERS
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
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
    if not config.labels or config.kind not in PARSERS:  # Or else nvinfer does not open it.
        return
    path, source = folder / config.labels, config.properties.source
    if not os.path.exists(path):  # noqa: PTH110  (it never raises)
        yield _judge_absent(config, folder, has_names=bool(known))
        return
    try:
        rows = label_files.nvinfer_rows(label_files.read_lines(path))
    except ValueError as error:
        yield label_files.unreadable(source, (_FILE,), config.labels, error)
        return
    listed = class_names(config, rows)
    yield from label_files.judge_marks(source, (_FILE,), config.labels, listed, "nvinfer")
    if config.detects:
        yield from _judge_names(config, listed, known)
    elif not config.classifies:
        return
    elif config.parser:  # It may take the names in either form.
        listed = rows[0] if len(rows) == 1 else [row[0] for row in rows]
        yield from _judge_names(config, listed, known) if len(engine.outputs) == 1 else ()
    elif faults := list(_judge_widths(config, rows, engine)):
        yield from faults
    elif len(engine.outputs) == 1 and rows:
        yield from _judge_names(config, rows[0], known)


def class_names(config: NvinferConfig, rows: list[list[str]]) -> list[str]:
    """Return a label file's names by class or, for a classifier of several outputs, by output."""
    if config.detects:
        return [row[0] for row in rows]
    return rows[0] if len(rows) == 1 else [";".join(row) for row in rows]


def _judge_absent(config: NvinferConfig, folder: Path, *, has_names: bool) -> Finding | NotVerified:
    """A config that stands without any of its files gets them where it is deployed."""
    beside = (folder / name for name in (config.engine, config.onnx) if name)
    if os.path.isabs(config.labels) or not (has_names or any(map(os.path.isfile, beside))):  # noqa: PTH117
        return NotVerified(f"whether {quote(config.labels)} is there where the config is deployed")
    message = f"{quote(config.labels)} is not there, and nvinfer does not start without it."
    return config.finding("consumer-file-unverified", _FILE, message, None)


def _judge_names(
    config: NvinferConfig, listed: list[str], known: tuple[str, ...]
) -> Iterator[Finding]:
    if changed := known and differences(label_files.plain(known), label_files.plain(listed)):
        index, in_model, in_file = changed[0]
        more = f" {len(changed) - 1} more differ." if changed[1:] else ""
        message = (
            f"class {index} is {in_file} in {quote(config.labels)}, and {in_model} in the model."
        )
        remedy = "List the model's classes in their order, or name this file in its `labels`."
        yield config.finding(_RULE, _FILE, message + more, remedy)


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
