"""A source model of PyTorch's. Only the user's file imports torch, and we take it from there."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from inspect import Parameter
from typing import Any

import numpy as np

from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.files.arrays import Arrays, portable
from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.worker.source import arguments

NARROW: dict[str, Precision] = {"float16": "FP16", "bfloat16": "BF16"}
_QUANTIZERS = ("FakeQuantizeBase", "TensorQuantizer")  # PyTorch's, and ModelOpt's.
_BY_POSITION = Parameter.POSITIONAL_ONLY


def torch_model(loaded: Any) -> TorchModel | None:
    if (torch := sys.modules.get("torch")) is None:
        return None
    if type(loaded).__name__ == "ExportedProgram":
        loaded = loaded.module()
    is_one = isinstance(loaded, torch.nn.Module | torch.jit.ScriptFunction)
    return TorchModel(torch, loaded) if is_one else None


def as_array(value: Any) -> Any:
    """Return a tensor as NumPy's array, and anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        return value.float().numpy().astype(numpy_dtype("BF16"))
    return (value.float() if "float8" in str(value.dtype) else value).numpy().copy()


class TorchModel:
    """It runs in evaluation mode, on the device that it is on."""

    def __init__(self, torch: Any, module: Any) -> None:
        self._torch, self._module, tensors, parts = torch, module, [], []
        if isinstance(module, torch.nn.Module):
            with contextlib.suppress(NotImplementedError):  # An exported program has one mode.
                module.eval()
            tensors, parts = [*module.parameters(), *module.buffers()], list(module.modules())
        self._device = tensors[0].device if tensors else "cpu"
        self._floats = [(t, t.dtype) for t in tensors if t.is_floating_point()]
        self.precision = coarsest(
            NARROW.get(str(own).removeprefix("torch.")) for _, own in self._floats
        )
        kinds = {kind.__name__ for each in parts for kind in type(each).__mro__}
        if not kinds.isdisjoint(_QUANTIZERS):
            self.precision = "INT8"
        self.parameters = _parameters(torch, module)
        torch.backends.cudnn.allow_tf32 = False
        # That path gives zeros for padding, and no export takes it.
        if hasattr(torch.backends, "mha"):
            torch.backends.mha.set_fastpath_enabled(False)

    def call(self, places: arguments.Places, arrays: Arrays, *, wide: bool) -> object:
        """If `wide`, it gets FP32 and INT64 throughout, and else its own types."""
        torch = self._torch
        for tensor, own in self._floats:
            tensor.data = tensor.data.to(torch.float32 if wide else own)
        with torch.no_grad():
            tensors = {name: self._tensor(array, wide) for name, array in arrays.items()}
            return arguments.call(self._module, places, tensors)

    def _tensor(self, array: Any, wide: bool) -> Any:
        torch = self._torch
        tensor = torch.from_numpy(np.array(portable(array))).to(self._device)
        if not tensor.is_floating_point():
            return tensor.long() if wide and tensor.dtype == torch.int32 else tensor
        own = self._floats[0][1] if self._floats else getattr(torch, array.dtype.name)
        return tensor.to(torch.float32 if wide else own)


def _parameters(torch: Any, module: Any) -> Sequence[Parameter]:
    while True:  # These wrappers take any arguments, and pass them on.
        if isinstance(module, torch.nn.DataParallel):
            module = module.module
        elif hasattr(module, "_orig_mod"):  # Of torch.compile.
            module = module._orig_mod
        else:
            break
    forward = getattr(module, "forward", module)
    if (schema := getattr(forward, "schema", None)) is not None:  # TorchScript.
        return [
            Parameter(
                each.name if each.name.isidentifier() else f"argument_{index}",
                Parameter.POSITIONAL_OR_KEYWORD if each.name.isidentifier() else _BY_POSITION,
                default=each.default_value if each.has_default_value() else Parameter.empty,
            )
            for index, each in enumerate(schema.arguments)
            if each.name != "self"
        ]
    found = arguments.parameters_of(forward)
    if (spec := getattr(module, "_in_spec", None)) is not None:
        # Of torch.export, which takes each argument only in the way that its example came.
        ordered = spec.child(0).num_children
        return [e.replace(kind=_BY_POSITION) if i < ordered else e for i, e in enumerate(found)]
    # An export passes its inputs in order.
    takes_any = found and found[0].kind is Parameter.VAR_POSITIONAL
    return arguments.ANY_IN_ORDER if takes_any else found
