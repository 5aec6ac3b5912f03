"""The user's source model, in a worker of its own: it is loaded once, and called for each run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.files.arrays import Arrays, portable
from pytest_trt.worker import protocol
from pytest_trt.worker.source import arguments, outputs
from pytest_trt.worker.source.loading import load, users_errors
from pytest_trt.worker.source.pytorch import NARROW, TorchModel, torch_model
from pytest_trt.worker.wire import pack, unpack


class NumpyModel:
    """Any callable that takes NumPy arrays."""

    precision: Precision | None = None

    def __init__(self, function: Any) -> None:
        if not callable(function):
            kind = "None" if function is None else f"a {type(function).__name__}"
            raise RunError(f"It returned {kind}, and not a torch.nn.Module or another callable")
        self.function, self.parameters = function, arguments.parameters_of(function)

    def call(self, places: Mapping[str, int | str], arrays: Arrays, *, wide: bool) -> object:
        def given(array: Any) -> Any:
            narrow = "float" in array.dtype.name and array.itemsize < 4
            return array.astype(np.float32) if wide and narrow else array.copy()

        return arguments.call(self.function, places, {n: given(a) for n, a in arrays.items()})


class LoadedSource:
    def __init__(self, root: Path, file: Path, function: str) -> None:
        loaded = load(root, file, function)
        with users_errors():
            self._model: TorchModel | NumpyModel = torch_model(loaded) or NumpyModel(loaded)

    def answer(self, request: protocol.CallSource) -> protocol.SourceCalled:
        model, arrays = self._model, unpack(request.arrays)
        places = arguments.place(model.parameters, list(arrays))
        if needed := arguments.left_out(model.parameters, places, required=True):
            return protocol.SourceCalled(needed=tuple(needed))
        leaves = self._call(places, arrays)
        paths = outputs.match(leaves, request.outputs, request.optional)
        answers = {name: leaves[path] for name, path in paths.items()}
        floats = (NARROW.get(array.dtype.name) for array in answers.values())
        return protocol.SourceCalled(
            outputs=pack({name: portable(array) for name, array in answers.items()}),
            precision=coarsest((model.precision, *floats)),
            inputs=arguments.renamed(model.parameters, places),
            paths=paths,
            unused=tuple(arguments.left_out(model.parameters, places, required=False)),
        )

    def _call(self, places: Mapping[str, int | str], arrays: Arrays) -> Arrays:
        """Compute in the widest types. A model that insists on narrow ones gets those."""
        try:
            with users_errors():
                return outputs.flatten(self._model.call(places, arrays, wide=True))
        except RunError as first:
            try:
                with users_errors():
                    return outputs.flatten(self._model.call(places, arrays, wide=False))
            except RunError:
                how = arguments.describe(self._model.parameters, places)
                raise RunError(f"{first.summary}\nIt was called with {how}", first.log) from None
