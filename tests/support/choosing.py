"""Choose a small model's inputs in this process, as the gate does through its worker."""

import onnx

from pytest_trt.facts.base import RunError
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.graph.bindings.derive import derive
from pytest_trt.graph.reference.model import CpuModel
from pytest_trt.inputs.arrays import assemble
from pytest_trt.inputs.candidates import candidates
from pytest_trt.inputs.search import search
from pytest_trt.inputs.uses import trace
from pytest_trt.trtexec import parse_line
from support.zoo import Spec


def constants(**values):
    """Return a Constant node for each number or list, in ONNX's text."""

    def tensor(value):
        items = value if isinstance(value, list) else [value]
        kind = "int64" if isinstance(items[0], int) else "float"
        size = f"[{len(items)}]" if isinstance(value, list) else ""
        return f"{kind}{size} {{{', '.join(map(str, items))}}}"

    return " ".join(f"{name} = Constant<value = {tensor(v)}>()" for name, v in values.items())


def choose(folder, inputs, body, flags="", weights=None, non_finite=()):
    """Return the choice for a graph whose output is y, and whose weights are w."""
    path = Spec(f"({inputs}) => (float[] y) {{ {body} }}", weights=weights).save(folder / "m.onnx")
    model = onnx.load(path)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    bindings = derive(path, parse_line(flags, folder).options, None, has_plugins=False).bindings
    model, uses = CpuModel(path, ()), trace(path)

    def trial_at(point):
        def trial(picks):
            chosen = {name: values for name, values in picks.items() if values}
            request = bindings.contract.request_at(0, point)
            try:
                return model.exact(assemble(bindings, 0, request, {}, {}, {}, chosen)[0]).outputs
            except RunError:
                return None

        return trial

    return search(candidates(bindings, uses), uses, list(map(trial_at, POINTS)), non_finite)
