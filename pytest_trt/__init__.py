"""Prove in CI that a TensorRT engine loads, runs and keeps its binding contract.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = [
    "UNKNOWN",
    "BindingReport",
    "BuildOptions",
    "Builder",
    "BuilderConfig",
    "BuilderConfigSummary",
    "BuiltEngine",
    "Check",
    "Context",
    "ContextDiagnostics",
    "Device",
    "Engine",
    "Executor",
    "Finding",
    "IOFormat",
    "InputError",
    "Layout",
    "Measurement",
    "NotVerified",
    "Note",
    "Range",
    "Readiness",
    "Report",
    "Rule",
    "RunError",
    "Session",
    "Skipped",
    "Snapshot",
    "SnapshotAssertion",
    "Tactic",
    "TacticRecord",
    "TacticRecorder",
    "TacticsError",
    "TensorBinding",
    "TensorContract",
    "TensorReadiness",
    "TimingCache",
    "TimingCacheError",
    "TimingCacheValue",
    "TrtError",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "assert_accepts",
    "assert_batch_consistent",
    "assert_bindings",
    "assert_matches_reference",
    "assert_matches_schema",
    "assert_outputs_close",
    "assert_ready",
    "assert_repeatable",
    "assert_stays_in_bounds",
    "assert_sweep",
    "assert_within_budget",
    "compare_tactics",
    "read_tactics",
    "verify",
]

if TYPE_CHECKING:
    from pytest_trt.public import *  # noqa: F403


def __getattr__(name: str) -> object:
    # Every pytest run imports this package, so the names above are imported on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("verify", "Verification"):  # An application gets these without pytest.
        from pytest_trt import verification

        return getattr(verification, name)
    from pytest_trt import public

    return getattr(public, name)
