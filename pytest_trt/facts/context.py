"""The state of an execution context."""

from __future__ import annotations

from typing import Literal

from pytest_trt.facts.base import UNKNOWN, Record, Unknown
from pytest_trt.facts.snapshot import Mode
from pytest_trt.facts.text import count, dims, quote

Missing = Literal[
    "shape", "shape within the profile", "values", "address", "allocator", "its input's address"
]


class TensorReadiness(Record, frozen=True):
    """What one tensor still lacks before an enqueue."""

    name: str
    mode: Mode
    shape: tuple[int, ...] | Unknown
    missing: tuple[Missing, ...]

    def __str__(self) -> str:
        state = f"lacks {' and '.join(self.missing)}" if self.missing else "is ready"
        shape = "" if self.shape is UNKNOWN else f" {dims(self.shape)}"
        return f"{self.mode.lower()} {quote(self.name)}{shape} {state}"


class Readiness(Record, frozen=True):
    """Whether a context can be enqueued. `errors` holds TensorRT's objections to the shapes."""

    profile_index: int
    is_ready: bool
    tensors: tuple[TensorReadiness, ...]
    errors: tuple[str, ...]

    @property
    def missing(self) -> dict[str, tuple[Missing, ...]]:
        return {tensor.name: tensor.missing for tensor in self.tensors if tensor.missing}

    @property
    def problems(self) -> list[str]:
        conflict = ["the input shapes contradict each other or the graph"] if self.errors else []
        return conflict or [str(tensor) for tensor in self.tensors if tensor.missing]

    def __str__(self) -> str:
        state = "ready" if self.is_ready else f"not ready: {'; '.join(self.problems)}"
        return f"profile {self.profile_index} {state}"


class ContextDiagnostics(Record, frozen=True):
    """What is attached to an execution context. The output fields concern `output_tensor_name`."""

    line: str
    output_tensor_name: str | None
    has_output_allocator: bool | Unknown
    is_output_tensor_address_set: bool | Unknown
    has_debug_listener: bool | Unknown
    has_error_recorder: bool | Unknown
    has_profiler: bool | Unknown
    has_python_profiler: bool | Unknown
    has_runtime_config: bool | Unknown
    has_temporary_storage_allocator: bool | Unknown
    is_input_consumed_event_set: bool | Unknown
    debug_listener_interface_info_available: bool | Unknown
    output_allocator_interface_info_available: bool | Unknown
    temporary_storage_allocator_interface_info_available: bool | Unknown
    nvtx_verbosity: str
    unfused_tensors_debug_state: bool | Unknown
    last_operation: str | None
    last_status: Literal["ok", "failed"] | None
    diagnostics: tuple[str, ...]

    @property
    def has_output_tensor_name(self) -> bool:
        return self.output_tensor_name is not None

    @property
    def last_operation_available(self) -> bool:
        return self.last_operation is not None

    @property
    def diagnostic_count(self) -> int:
        return len(self.diagnostics)

    def __str__(self) -> str:
        attached = [
            field.removeprefix("has_").replace("_", " ")
            for field in self.__struct_fields__
            if field.startswith("has_") and getattr(self, field) is True
        ]
        last = f"{self.last_operation} {self.last_status}" if self.last_operation else "none"
        return (
            f"{self.line} context; attached: {', '.join(attached) or 'nothing'}; "
            f"last call: {last}; {count(self.diagnostic_count, 'diagnostic')}"
        )
