"""The names that `pytest_trt` exports."""

from pytest_trt.checks import Check as Check
from pytest_trt.checks.own import Executor as Executor
from pytest_trt.checks.own import Session as Session
from pytest_trt.facts.base import UNKNOWN as UNKNOWN
from pytest_trt.facts.base import InputError as InputError
from pytest_trt.facts.base import RunError as RunError
from pytest_trt.facts.base import TacticsError as TacticsError
from pytest_trt.facts.base import TimingCacheError as TimingCacheError
from pytest_trt.facts.base import TrtError as TrtError
from pytest_trt.facts.base import UnsupportedError as UnsupportedError
from pytest_trt.facts.base import UsageError as UsageError
from pytest_trt.facts.bindings import BindingReport as BindingReport
from pytest_trt.facts.bindings import Layout as Layout
from pytest_trt.facts.bindings import TensorBinding as TensorBinding
from pytest_trt.facts.build import BuilderConfig as BuilderConfig
from pytest_trt.facts.build import BuilderConfigSummary as BuilderConfigSummary
from pytest_trt.facts.build import BuildOptions as BuildOptions
from pytest_trt.facts.build import IOFormat as IOFormat
from pytest_trt.facts.build import TimingCacheValue as TimingCacheValue
from pytest_trt.facts.captured import Device as Device
from pytest_trt.facts.context import ContextDiagnostics as ContextDiagnostics
from pytest_trt.facts.context import Readiness as Readiness
from pytest_trt.facts.context import TensorReadiness as TensorReadiness
from pytest_trt.facts.costs import Measurement as Measurement
from pytest_trt.facts.events import Note as Note
from pytest_trt.facts.events import NotVerified as NotVerified
from pytest_trt.facts.events import Skipped as Skipped
from pytest_trt.facts.findings import Finding as Finding
from pytest_trt.facts.findings import Report as Report
from pytest_trt.facts.findings import Rule as Rule
from pytest_trt.facts.snapshot import Range as Range
from pytest_trt.facts.snapshot import Snapshot as Snapshot
from pytest_trt.facts.snapshot import TensorContract as TensorContract
from pytest_trt.facts.tactics import Tactic as Tactic
from pytest_trt.facts.tactics import TacticRecord as TacticRecord
from pytest_trt.files.tactics import read_tactics as read_tactics
from pytest_trt.fixtures.assertions.bindings import assert_accepts as assert_accepts
from pytest_trt.fixtures.assertions.bindings import assert_bindings as assert_bindings
from pytest_trt.fixtures.assertions.bindings import assert_matches_schema as assert_matches_schema
from pytest_trt.fixtures.assertions.bindings import assert_ready as assert_ready
from pytest_trt.fixtures.assertions.outputs import (
    assert_batch_consistent as assert_batch_consistent,
)
from pytest_trt.fixtures.assertions.outputs import (
    assert_matches_reference as assert_matches_reference,
)
from pytest_trt.fixtures.assertions.outputs import assert_outputs_close as assert_outputs_close
from pytest_trt.fixtures.assertions.outputs import assert_repeatable as assert_repeatable
from pytest_trt.fixtures.assertions.outputs import assert_stays_in_bounds as assert_stays_in_bounds
from pytest_trt.fixtures.assertions.outputs import assert_sweep as assert_sweep
from pytest_trt.fixtures.assertions.outputs import assert_within_budget as assert_within_budget
from pytest_trt.fixtures.builder import Builder as Builder
from pytest_trt.fixtures.builder import BuiltEngine as BuiltEngine
from pytest_trt.fixtures.snapshot import SnapshotAssertion as SnapshotAssertion
from pytest_trt.rules.failures.build import compare_tactics as compare_tactics
from pytest_trt.runtime.engine import Context as Context
from pytest_trt.runtime.engine import Engine as Engine
from pytest_trt.runtime.tactics import TacticRecorder as TacticRecorder
from pytest_trt.runtime.timing_cache import TimingCache as TimingCache
from pytest_trt.verification import Verification as Verification
from pytest_trt.verification import verify as verify
