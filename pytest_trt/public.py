"""The names that `pytest_trt` exports."""

from pytest_trt.assertions import assert_accepts as assert_accepts
from pytest_trt.assertions import assert_bindings as assert_bindings
from pytest_trt.assertions import assert_matches_schema as assert_matches_schema
from pytest_trt.assertions import assert_ready as assert_ready
from pytest_trt.facts.base import UNKNOWN as UNKNOWN
from pytest_trt.facts.base import InputError as InputError
from pytest_trt.facts.base import RunError as RunError
from pytest_trt.facts.base import TrtError as TrtError
from pytest_trt.facts.bindings import BindingReport as BindingReport
from pytest_trt.facts.bindings import Layout as Layout
from pytest_trt.facts.bindings import TensorBinding as TensorBinding
from pytest_trt.facts.captured import Device as Device
from pytest_trt.facts.context import ContextDiagnostics as ContextDiagnostics
from pytest_trt.facts.context import Readiness as Readiness
from pytest_trt.facts.context import TensorReadiness as TensorReadiness
from pytest_trt.facts.findings import Finding as Finding
from pytest_trt.facts.findings import Report as Report
from pytest_trt.facts.findings import Rule as Rule
from pytest_trt.facts.snapshot import Range as Range
from pytest_trt.facts.snapshot import Snapshot as Snapshot
from pytest_trt.facts.snapshot import TensorContract as TensorContract
from pytest_trt.fixtures.snapshot import SnapshotAssertion as SnapshotAssertion
from pytest_trt.runtime.context import Context as Context
from pytest_trt.runtime.engine import Engine as Engine
