"""Judge what a build's options refer to: a calibration cache, and layers by their names.

trtexec passes over each of these faults, and builds another engine than the line seems to ask for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_trt.catalog import Version, listed, plugins, spelled
from pytest_trt.catalog.flags import releases_with
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, nearest, quote
from pytest_trt.files.calibration import read_scales
from pytest_trt.files.headers import read_header
from pytest_trt.files.onnx_graph import Graph, Node
from pytest_trt.rules.table import RULES

_RULE = RULES["build-options-invalid"]
# How the names of the parser's own layers start, by onnx-tensorrt's calls of registerLayer.
_HELPERS = ("ONNXTRT_", "(Unnamed Layer", "tmp_weight", "tmp_refittable_weight")
_BOUNDARY = re.compile(r"_(?:(?:In|Out)putLayer|Attention(?:In|Out)put)(?:_\d+)*$")
_NUMBER = re.compile(r"_\d+$")  # It makes a name unique with that.
# How the names of its own layers end.
_HELPER_END = re.compile(r"\]$|^_?\d*$|Layer$|Helper$|Broadcast$|Tensor$|ONNXTRT|Shape[A-Z]")


def judge_calibration(cache: Path, graph: Graph | None) -> Iterator[Finding]:
    """Judge the file that `--calib` names."""
    name, calibrate = quote(cache.name), "Calibrate this model, and name that cache in --calib."
    try:
        is_cache = cache.is_file() and read_header(cache).kind == "calibration-cache"
        scales = read_scales(cache) if is_cache else {}
    except OSError as error:
        message = f"The calibration cache {name} cannot be read: {error.strerror}."
        yield _RULE.finding(message, remedy="Make the file readable.")
        return
    if not cache.exists():
        yield _RULE.finding(
            f"--calib names {name}, which is not there. trtexec would calibrate on random data.",
            remedy=f"Put the calibration cache at {cache}, or correct --calib.",
        )
    elif not is_cache:
        yield _RULE.finding(f"{name} is not an INT8 calibration cache.", remedy=calibrate)
    elif graph and scales.keys().isdisjoint(_tensors(graph)):
        message = (
            f"The calibration cache {name} names none of the model's tensors.\n"
            f"It has scales for {names(scales, 3)}, and the model takes {names(graph.inputs, 3)}."
        )
        yield _RULE.finding(message, remedy=calibrate)


def _tensors(graph: Graph) -> set[str]:
    return {*graph.inputs, *(name for node in graph.nodes for name in node.outputs)}


def judge_pins(
    options: BuildOptions, graph: Graph | None, version: Version | None
) -> Iterator[Finding]:
    """Judge `--layerPrecisions` and `--layerOutputTypes`. `version` is the target's TensorRT."""
    given = {
        "--layerPrecisions": list(options.layer_precisions),
        "--layerOutputTypes": list(options.layer_output_types),
    }
    used = [flag for flag, keys in given.items() if keys]
    # nvinfer pins layers with the constraints turned off, and its options say so.
    if used and not any(flag.endswith("_CONSTRAINTS") for flag in options.flags):
        yield _RULE.finding(
            f"Without --precisionConstraints, trtexec ignores {' and '.join(used)}.",
            remedy="Add --precisionConstraints=obey, or =prefer.",
        )
    if not used or graph is None or _may_have_functions(graph):
        return
    layers = _layer_names(graph)
    for key in dict.fromkeys(key for keys in given.values() for key in keys):
        if why := _matches_nothing(key, layers, graph, version):
            flags = " and ".join(flag for flag in used if key in given[flag])
            message = f"No layer is called {quote(key)}, so that entry does nothing."
            yield _RULE.finding(message, remedy=f"Correct {flags}. {why}")


def judge_attentions(wanted: Sequence[str], graph: Graph | None) -> Iterator[Finding]:
    """Judge `--decomposableAttentions`. A pattern need not fit: one line serves many models."""
    if graph is None or _may_have_functions(graph):
        return
    known = [_name(node) for node in graph.nodes if node.operator.endswith("Attention")]
    if unused := [key for key in wanted if "*" not in key and set(known).isdisjoint(_stems(key))]:
        yield _RULE.finding(
            f"--decomposableAttentions names {names(unused)}. "
            f"The model's attentions are: {names(known)}.",
            remedy="Correct the name, or write * for all of them.",
        )


def _name(node: Node) -> str:
    return node.name or f"node_of_{''.join(node.outputs[:1])}"


def _may_have_functions(graph: Graph) -> bool:
    """Return whether a node may be a function, whose own nodes the graph does not list."""
    return any(not n.standard and not plugins.releases_with(n.operator) for n in graph.nodes)


def _layer_names(graph: Graph) -> set[str]:
    """Return what the parser names layers after: nodes and weights."""
    # A node that is worked out while parsing leaves a constant with its output's name.
    known = {constant.name for constant in graph.constants}
    for node in graph.nodes:
        if node.operator == "Shape" or known.issuperset(filter(None, node.inputs)):
            known.update(node.outputs)
    return {*map(_name, graph.nodes), *known}


def _matches_nothing(key: str, layers: set[str], graph: Graph, version: Version | None) -> str:
    """Return a hint if no layer can match a key, or else ""."""
    is_helper = key.startswith(_HELPERS) or _BOUNDARY.search(key)
    if key == "*" or is_helper or not layers.isdisjoint(_stems(key)):
        return ""
    start, star, end = key.partition("*")
    if not star:
        writer = next((node for node in graph.nodes if key in node.outputs), None)
        if writer is None:
            return nearest(key, sorted(layers))
        return f"That is a tensor. Its node is {quote(_name(writer))}."
    if version and version[0] != 9 and listed(version) not in releases_with("wildcards"):
        return f"trtexec {spelled(version)} takes * only as a whole name. List the layers."
    if "*" in end:
        return "trtexec takes only the first * in a name as a wildcard."
    if any(helper.startswith(start) for helper in _HELPERS) and _HELPER_END.search(end):
        return ""
    ends = tuple("" if stem.isdigit() else stem for stem in _stems(end))
    fits = (name for name in layers if f"{name}_".startswith(start) and name.endswith(ends))
    return "" if any(fits) else "No node's name fits that pattern."


def _stems(name: str) -> Iterator[str]:
    """Yield a name, and what it was before each number that the parser may have added."""
    yield name
    while suffix := _NUMBER.search(name):
        yield (name := name[: suffix.start()])
