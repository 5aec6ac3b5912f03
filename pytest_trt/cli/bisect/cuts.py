"""The places at which a graph can be looked into, and copies of it that show them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import onnx

from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.graph.bindings.model import reads
from pytest_trt.graph.reference import flow
from pytest_trt.graph.reference.exact import load_sorted

# The sizes of what follows from these depend on the data, so it cannot be compared in place.
_SELECTIONS = ("NonMaxSuppression", "NonZero", "EfficientNMS_TRT")
# An output between these would only stop TensorRT from quantizing the layer.
_INSIDE_QUANTIZATION = ("QuantizeLinear", "DequantizeLinear")


def name_of(node: onnx.NodeProto) -> str:
    """Return the name that TensorRT gives the node's layer."""
    return str(node.name or f"node_of_{node.output[0]}")


class Cuts:
    """`nodes` are those whose outputs can be compared, in order. A cut lies after one of them."""

    def __init__(self, path: Path, reference: Path) -> None:
        self._path, self._model = path, load_sorted(path)
        graph = self._model.graph
        self._types = flow.element_types(self._model)
        others = (graph if reference == path else load_sorted(reference).graph).node
        selected = [o for n in graph.node if n.op_type in _SELECTIONS for o in n.output]
        self._computed = flow.computed(graph)
        known = self._computed - flow.downstream(graph, selected)
        known &= {name for node in others for name in node.output}
        self._tensors = [
            (node, [name for name in node.output if name in known and self._is_float(name)])
            for node in graph.node
            if node.op_type not in _INSIDE_QUANTIZATION
        ]
        self._tensors = [(node, tensors) for node, tensors in self._tensors if tensors]
        self.nodes = [node for node, _ in self._tensors]
        self.position = {t: at for at, (_, tensors) in enumerate(self._tensors) for t in tensors}
        self._needed_until = self._last_uses()

    def _is_float(self, name: str) -> bool:
        return self._types.get(name) in flow.FLOATS

    def _last_uses(self) -> dict[str, float]:
        """Return the last position that reads each tensor, also through nodes that have none."""
        graph = self._model.graph
        last = dict.fromkeys((value.name for value in graph.output), math.inf)
        for node in reversed(graph.node):
            own = [self.position[name] for name in node.output if name in self.position]
            until = own[0] if own else max((last.get(name, -1) for name in node.output), default=-1)
            for name in () if node.op_type in ("Shape", "Size") else reads(node):
                last[name] = max(last.get(name, -1), until)
        return last

    def across(self, position: int) -> list[str]:
        """Return the tensors through which everything up to a node reaches the outputs."""
        earlier = (name for name, at in self.position.items() if at <= position)
        return [name for name in earlier if self._needed_until.get(name, -1) > position]

    def outputs_of(self, position: int) -> list[str]:
        return self._tensors[position][1]

    def unseen_before(self, position: int) -> list[str]:
        """Return the nodes that lead to one, and whose outputs the reference does not name."""
        needed, unseen = set(reads(self.nodes[position])), []
        for node in reversed(self._model.graph.node):
            if any(
                n in needed and n in self._computed and n not in self.position for n in node.output
            ):
                needed.update(reads(node))
                computes = node.op_type not in ("Cast", *_INSIDE_QUANTIZATION)
                unseen += (
                    [name_of(node)] if computes and any(map(self._is_float, node.output)) else []
                )
        return unseen[::-1]

    def readers(self, tensors: Collection[str]) -> Iterator[int]:
        return (at for at, node in enumerate(self.nodes) if not {*tensors}.isdisjoint(node.input))

    def tail(self) -> onnx.NodeProto | None:
        """Return the first node whose outputs cannot be compared, and that no other leads to."""
        return next(
            (
                node
                for node in self._model.graph.node
                if self._computed.issuperset(node.output)
                and self.position.keys().isdisjoint(node.output)
                and any(self._needed_until.get(name) == math.inf for name in node.output)
            ),
            None,
        )

    def write(self, tensors: Collection[str], folder: Path) -> tuple[Path, int]:
        """Write the model with `tensors` as further outputs. Return it, and how many are new."""
        outputs = self._model.graph.output
        own = [value.name for value in outputs]
        added = [name for name in tensors if name not in own]
        outputs.extend(onnx.helper.make_tensor_value_info(n, self._types[n], None) for n in added)
        (path := folder / self._path.name).write_bytes(self._model.SerializeToString())
        del outputs[len(own) :]
        for weights in weight_files(self._path):
            if not (link := folder / weights.relative_to(self._path.parent)).is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(weights)
        return path, len(added)
