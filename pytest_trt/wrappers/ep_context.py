"""ONNX Runtime's EPContext models: each such node holds a plan, or the path of one."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import quote
from pytest_trt.facts.wrapped import Claims, Wrapped
from pytest_trt.files.onnx_graph import AttributedNode, Graph, read_graph, read_nodes
from pytest_trt.rules.table import RULES
from pytest_trt.wrappers import archives

_KIND = "an EPContext model"
_OPERATOR = b"\x22\x09EPContext"  # A node's `op_type`, with its tag and length.
_MAX_TEXT = 4096
# By TensorProto.DataType. ONNX Runtime casts INT64 for TensorRT 8, and DOUBLE for any.
_DTYPES = {
    **{1: ("FLOAT",), 2: ("UINT8",), 3: ("INT8",), 6: ("INT32",), 7: ("INT64", "INT32")},
    **{9: ("BOOL",), 10: ("HALF",), 11: ("FLOAT",), 16: ("BF16",)},
}


def read(path: Path) -> Iterator[Wrapped]:
    try:
        found = read_nodes(path, "EPContext")
        # Other execution providers name themselves as the source.
        nodes = [n for n in found if re.search("^$|tensorrt", _text(path, n, "source"), re.I)]
        graph = read_graph(path) if nodes else None
    except ValueError as error:
        if _has_a_node(path):  # Of any other damaged ONNX model, whoever parses it says more.
            damage = Blocked(RULES["wrapper-invalid"].finding(f"{quote(path.name)}: {error}."))
            yield Wrapped(_KIND, lambda free: damage.throw())
        return
    for index, node in enumerate(nodes):
        assert graph is not None
        embedded = node.numbers.get("embed_mode", 1)
        extract = partial(_embedded if embedded else _beside, path, node)
        beside = None if embedded else path.parent / _text(path, node, "ep_cache_context")
        others = len(graph.nodes) > len(nodes) and not index
        gaps = ("the model's other nodes, which ONNX Runtime runs itself",) if others else ()
        yield Wrapped(
            _KIND,
            extract,
            _claims(path, node, graph),
            index,
            len(nodes),
            beside,
            gaps=gaps,
        )


def _has_a_node(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(_OPERATOR) >= 0


def _claims(path: Path, node: AttributedNode, graph: Graph) -> Claims:
    tensors = (*node.inputs, *node.outputs)
    architecture = _text(path, node, "hardware_architecture")  # "86", or "80+".
    gpu = re.fullmatch(r"(\d+)(\d)", architecture)
    version = re.fullmatch(r"(\d+)(\d\d)\d\d", _text(path, node, "ep_sdk_version"))
    types = {name: graph.element_types.get(name, 0) for name in tensors}
    return Claims(
        inputs=tuple(node.inputs),
        outputs=tuple(node.outputs),
        spare_inputs=True,
        dtypes={name: _DTYPES[number] for name, number in types.items() if number in _DTYPES},
        shapes={n: shape for n in node.inputs if (shape := graph.inputs.get(n)) is not None},
        compute_capability=f"{gpu[1]}.{gpu[2]}" if gpu else None,
        hardware_compatible=architecture == "80+",
        tensorrt=f"{version[1]}.{int(version[2])}" if version else None,
    )


def _text(path: Path, node: AttributedNode, attribute: str) -> str:
    span = node.strings.get(attribute, range(0))
    with path.open("rb") as stream:
        stream.seek(span.start)
        return stream.read(min(len(span), _MAX_TEXT)).decode(errors="replace")


def _embedded(path: Path, node: AttributedNode, target: Path) -> Path:
    span = node.strings.get("ep_cache_context", range(0))
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = span[:: 1 << 20]
        return archives.write(
            (data[at : min(at + starts.step, span.stop)] for at in starts), target
        )


def _beside(path: Path, node: AttributedNode, target: Path) -> Path:
    location = _text(path, node, "ep_cache_context")
    subject = f"{quote(path.name)} keeps its plan in {quote(location)}"
    if os.path.isabs(location) or ".." in location:  # noqa: PTH117  (as ONNX Runtime tests it)
        message = f"{subject}, and ONNX Runtime refuses a path that could leave the model's folder."
        remedy = "Put the plan beside the model, and write the model again."
        raise Blocked(RULES["wrapper-invalid"].finding(message, remedy=remedy))
    if not os.path.isfile(path.parent / location):  # noqa: PTH113  (never raises)
        raise Blocked(RULES["engine-missing"].finding(f"{subject}, which is not there."))
    return path.parent / location
