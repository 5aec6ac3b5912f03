"""Say what a bisection has found, and what to do about it."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pytest_trt.checks.outputs.comparison import standard
from pytest_trt.cli.bisect.cuts import Cuts, name_of
from pytest_trt.cli.bisect.looks import LARGEST_FP16, Look, Reproduction
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import count, names, quote
from pytest_trt.graph.bindings.model import title
from pytest_trt.rules.failures.load import version_parts
from pytest_trt.rules.table import RULES

_MOST_NODES = 12  # That a remedy keeps in FP32.
_OTHER_RELEASE = (
    "The ONNX model is right on the CPU, so TensorRT's kernel is at fault. Try another release."
)


def blame_node(case: Reproduction, cuts: Cuts, position: int, look: Look) -> Finding:
    node = cuts.nodes[position]
    if unseen := cuts.unseen_before(position):
        message = (
            f"{title(node)} is wrong, and so may be any of {count(len(unseen), 'node')} before it: "
            f"{names(unseen, 3)}.\nThe reference has no tensors of their names to compare with."
        )
        remedy = "Export both models in the same way, so that their tensors have the same names."
        return RULES["node-at-fault"].finding(message, tensor=node.output[0], remedy=remedy)
    wrong = next(look.tensors[n] for n in cuts.outputs_of(position) if look.tensors[n].fault)
    name, values, reference = wrong.name, look.values[wrong.name], case.reference
    finite = bool(np.isfinite(values.astype(np.float32)).all())
    lines = [
        f"{title(node)} is the first that {'leaves its envelope' if finite else 'is not finite'}."
    ]
    lines.append(f"Its output {quote(name)} holds {_range(values)}.")
    exact = None
    if reference is not None:
        exact = case.on_cpu(reference.path, [name])[name]
        lines.append(f"In {quote(reference.label)} on the CPU, it holds {_range(exact)}.")
        lines += [f"It differs{wrong.fault}."] if finite else []
    lines += (
        f"Its input {quote(each)} holds {_range(look.values[each])}."
        for each in dict.fromkeys(node.input)
        if each in look.values
    )
    remedy = _remedy(case, cuts, position, name, exact)
    finding = RULES["node-at-fault"].finding("\n".join(lines), tensor=name, remedy=remedy)
    return replace(finding, excerpt=wrong.excerpt)


def blame_tail(cuts: Cuts) -> Finding:
    node = cuts.tail()
    start = f"{title(node)} or one after it" if node else "A node near the outputs"
    message = (
        f"{start} is at fault.\nThe tensors before it are right, and its own cannot be compared."
    )
    return RULES["node-at-fault"].finding(message, remedy="Check the settings of those nodes.")


def blame_fusion(case: Reproduction, cuts: Cuts, positions: range) -> Finding:
    nodes = [name_of(cuts.nodes[at]) for at in positions if at < len(cuts.nodes)]
    message = (
        f"The fault lies in {count(len(nodes), 'node')}, from {quote(nodes[0])} to "
        f"{quote(nodes[-1])}, and vanishes when a tensor of theirs becomes an output.\n"
        "An output stops TensorRT from fusing the layers around it, and can change their precision."
    )
    remedy = "As a way around it, make one of those tensors an output. Or try another TensorRT."
    if len(nodes) <= _MOST_NODES and standard(case.session).precision != "FP32":
        remedy = f"{_keep_in_fp32(case, nodes)}\n{remedy}"
    return RULES["fault-vanished"].finding(message, remedy=remedy)


def _remedy(
    case: Reproduction, cuts: Cuts, position: int, name: str, exact: NDArray[Any] | None
) -> str:
    own, node = case.session.content(), name_of(cuts.nodes[position])
    if exact is not None and not np.isfinite(exact).all():
        return "The ONNX model itself gives that for these inputs. Fix the model, or the inputs."
    if case.reference is not None and case.reference.path != own:
        with contextlib.suppress(Blocked):  # Its own model may hold a plugin.
            if case.judge(case.on_cpu(own, [name]))[name].fault:
                return (
                    "The two ONNX models differ there on the CPU too, so the engine is not at "
                    "fault. Compare the node's weights and attributes in both."
                )
    if standard(case.session).precision == "FP32":
        return _OTHER_RELEASE
    if exact is None or abs(exact).max(initial=0) <= LARGEST_FP16:
        return _keep_in_fp32(case, [node])
    nodes = [name_of(cuts.nodes[at]) for at in _overflowing(case, cuts, position)]
    return f"FP16 ends at {LARGEST_FP16:,}. {_keep_in_fp32(case, nodes)}"


def _overflowing(case: Reproduction, cuts: Cuts, position: int) -> list[int]:
    """Return a node, and those after it as far as the values are too large for FP16."""
    assert case.reference is not None
    found, newest = {position}, {position}
    while newest and len(found) < _MOST_NODES:
        tensors = [name for at in sorted(newest) for name in cuts.outputs_of(at)]
        values = case.on_cpu(case.reference.path, tensors)
        large = [name for name in tensors if abs(values[name]).max(initial=0) > LARGEST_FP16]
        newest = set(cuts.readers(large)) - found
        found |= newest
    return sorted(found)


def _keep_in_fp32(case: Reproduction, nodes: Sequence[str]) -> str:
    session = case.session
    library, options = session.environment().library, session.model.build
    assert library is not None
    if library.rtx or options.strongly_typed or version_parts(library.version)[0] > 10:
        return (
            f"Keep {names(nodes)} in FP32: in the ONNX model, add a Cast to FLOAT before "
            f"{quote(nodes[0])}, and a Cast back after {quote(nodes[-1])}."
        )
    listed = ",".join(f"{node}:fp32" for node in nodes)
    flags = [
        "--precisionConstraints=obey",
        f"--layerPrecisions={listed}",
        f"--layerOutputTypes={listed}",
    ]
    return f"Build with: {shlex.join(flags)}"


def _range(values: NDArray[Any]) -> str:
    numbers = values.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    odd = {"NaN": np.isnan(numbers).sum(), "infinite": np.isinf(numbers).sum()}
    parts = [f"{finite.min():.4g} to {finite.max():.4g}"] if finite.size else []
    parts += (f"{number:,} {kind} of {numbers.size:,}" for kind, number in odd.items() if number)
    return ", and ".join(parts) or "no elements"
