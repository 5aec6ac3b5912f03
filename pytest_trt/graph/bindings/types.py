"""The data types and formats of an engine's inputs and outputs."""

from __future__ import annotations

import onnx

from pytest_trt.catalog import has_weak_typing
from pytest_trt.facts.base import UNKNOWN, RunError, UsageError
from pytest_trt.facts.bindings import Layout
from pytest_trt.facts.build import BuildOptions, IOFormat
from pytest_trt.facts.text import names, quote

_DTYPES = {
    **{name: name for name in ("FLOAT", "INT4", "INT8", "UINT8", "INT32", "INT64", "BOOL")},
    **{"DOUBLE": "FLOAT", "FLOAT16": "HALF", "BFLOAT16": "BF16", "UNDEFINED": UNKNOWN.value},
    **{"FLOAT8E4M3FN": "FP8", "FLOAT4E2M1": "FP4", "FLOAT8E8M0": "E8M0"},
}


class Types:
    """`major` is the target's TensorRT, which is 1 for TensorRT-RTX. None stands for 10."""

    def __init__(self, options: BuildOptions, major: int | None) -> None:
        self._major = major
        self._strong = options.strongly_typed or not has_weak_typing(major)
        if self._strong and (given := options.precision_options):
            raise UsageError(
                f"{names(given)} would do nothing in a strongly typed build: precision comes from "
                "the model's own types. Convert the ONNX model and drop the flag."
            )

    def dtype(self, name: str, computed: int, declared: int, asked: IOFormat | None) -> str:
        """`computed` is the type that the graph gives a tensor, and `declared` the exporter's."""
        dtype = self._dtype(name, computed or declared)
        if asked and asked.dtype:
            if self._strong and dtype not in (asked.dtype, UNKNOWN):
                raise UsageError(
                    f"{quote(name)} is {dtype} in the model, and a strongly typed build cannot "
                    f"make it {asked.dtype}. Change the type in the ONNX model."
                )
            return asked.dtype
        # Where the two differ, releases do not agree on which one counts.
        return dtype if dtype == self._dtype(name, declared or computed) else UNKNOWN.value

    def _dtype(self, name: str, code: int) -> str:
        kind: str = onnx.TensorProto.DataType.Name(code)
        if kind not in _DTYPES:
            raise RunError(f"{quote(name)} is of the type {kind}, which TensorRT does not have")
        return "INT32" if kind == "INT64" and self._major == 8 else _DTYPES[kind]


def layout(asked: IOFormat | None) -> Layout:
    formats = set(asked.formats) if asked else {"LINEAR"}
    return Layout.of(formats.pop() if len(formats) == 1 else UNKNOWN.value)
