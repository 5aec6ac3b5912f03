"""What TensorRT-RTX's parser has against a model. It needs no GPU, and builds nothing."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import NamedTuple, cast

from pytest_trt.facts.build import BuildOptions
from pytest_trt.runtime import api, modules
from pytest_trt.runtime.host import Host


class Complaint(NamedTuple):
    node: str
    reason: str


def complaints(path: Path, changed: bytes | None = None) -> list[Complaint]:
    """Parse the file, or a `changed` model that has the file's external data."""
    host, builder = _start()
    with host.log.capture():
        network = builder.create_network(host.release.network_flags(BuildOptions()))
        parser = host.trt.OnnxParser(network, host.log.logger)
        parser.parse(changed, str(path)) if changed else parser.parse_from_file(str(path))
    errors = map(parser.get_error, range(parser.num_errors))
    return [Complaint(host.release.node_name(error), _cause(error.desc())) for error in errors]


def _cause(description: str) -> str:
    """Return the first of the errors in a description. The others follow from it."""
    lines = description.strip().splitlines() or [""]
    return next((line for line in lines if not line.startswith("Invalid Node - ")), lines[0])


@functools.cache
def _start() -> tuple[Host, api.Builder]:
    host = Host(cast(api.Module, importlib.import_module(modules.RTX)))
    return host, host.create_builder()
