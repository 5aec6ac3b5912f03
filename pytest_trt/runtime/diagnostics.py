"""Read what is attached to an execution context."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeVar

from pytest_trt.facts.base import UNKNOWN, Unknown
from pytest_trt.facts.context import ContextDiagnostics
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host

_T = TypeVar("_T")


def read_diagnostics(
    host: Host,
    context: api.IExecutionContext,
    output: str | None,
    has_debug_listener: bool | Unknown,
    last_call: tuple[str, Literal["ok", "failed"]] | None,
) -> ContextDiagnostics:
    """Return the diagnostics. The caller says whether a debug listener is attached.

    TensorRT cannot be asked: its `get_debug_listener()` segfaults when there is none.
    """
    notes: list[str] = []

    def read(field: str, getter: Callable[[], _T]) -> _T | Unknown:
        with host.log.capture() as messages:
            try:
                value = getter()
            except (AttributeError, TypeError, RuntimeError) as error:
                notes.append(f"{field}: {host.release.library} cannot tell ({error})")
                return UNKNOWN
        notes.extend(f"{field}: {error}" for error in messages.errors)
        return UNKNOWN if messages.errors else value

    def of_output(field: str, getter: Callable[[str], bool]) -> bool | Unknown:
        return False if output is None else read(field, lambda: getter(output))

    def interface_info(field: str, attached: bool | Unknown) -> bool | Unknown:
        if attached is False:
            return False
        notes.append(f"{field}: TensorRT's Python class for it has no interface information")
        return UNKNOWN

    def python_profiler() -> bool:
        # TensorRT's own Profiler and IProfiler are classes of its extension module.
        profiler = context.profiler
        return profiler is not None and not type(profiler).__module__.startswith(host.trt.__name__)

    if has_debug_listener is UNKNOWN:
        notes.append(
            "has_debug_listener: one may have been attached through .raw, and TensorRT crashes "
            "when asked for a listener that is not there; use set_debug_listener()"
        )
    allocator = of_output(
        "has_output_allocator", lambda name: context.get_output_allocator(name) is not None
    )
    verbosity = read("nvtx_verbosity", lambda: context.nvtx_verbosity.name)
    return ContextDiagnostics(
        line=str(host.release.library),
        output_tensor_name=output,
        has_output_allocator=allocator,
        is_output_tensor_address_set=of_output(
            "is_output_tensor_address_set", lambda name: context.get_tensor_address(name) != 0
        ),
        has_debug_listener=has_debug_listener,
        has_error_recorder=read("has_error_recorder", lambda: context.error_recorder is not None),
        has_profiler=read("has_profiler", lambda: context.profiler is not None),
        has_python_profiler=read("has_python_profiler", python_profiler),
        has_runtime_config=read(
            "has_runtime_config", lambda: host.release.has_runtime_config(context)
        ),
        has_temporary_storage_allocator=read(
            "has_temporary_storage_allocator", lambda: context.temporary_allocator is not None
        ),
        is_input_consumed_event_set=read(
            "is_input_consumed_event_set", lambda: context.get_input_consumed_event() != 0
        ),
        debug_listener_interface_info_available=interface_info(
            "debug_listener_interface_info_available", has_debug_listener
        ),
        output_allocator_interface_info_available=interface_info(
            "output_allocator_interface_info_available", allocator
        ),
        temporary_storage_allocator_interface_info_available=read(
            "temporary_storage_allocator_interface_info_available",
            lambda: host.release.allocator_has_interface_info(context),
        ),
        nvtx_verbosity=verbosity,
        unfused_tensors_debug_state=read(
            "unfused_tensors_debug_state", lambda: host.release.debugs_unfused_tensors(context)
        ),
        last_operation=last_call and last_call[0],
        last_status=last_call and last_call[1],
        diagnostics=tuple(notes),
    )
