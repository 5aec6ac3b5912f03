"""Read the bindings of a network that a script has made or changed, inside its own process."""

from __future__ import annotations

import importlib
from typing import Any, cast

import msgspec

from pytest_trt.facts.build import Derived
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.snapshot import Range
from pytest_trt.runtime import api, build_profiles, modules
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.network import inputs_of, read_network


def read_bindings(network: api.INetworkDefinition, profiles: list[dict[str, Any]]) -> object:
    """Return a `Derived` or a `Failure`, as plain data. The network cannot be built afterwards."""
    try:
        return msgspec.to_builtins(_read(network, profiles))
    except Exception as error:
        return msgspec.to_builtins(Failure.of(error))


def _read(network: api.INetworkDefinition, profiles: list[dict[str, Any]]) -> Derived:
    host, inputs = Host(cast(api.Module, importlib.import_module(modules.RTX))), inputs_of(network)
    known = {tensor.name for tensor in inputs}
    given = [{name: each[name] for name in each.keys() & known} for each in profiles]
    ranges = build_profiles.resolve(inputs, msgspec.convert(given, tuple[dict[str, Range], ...]))
    bindings, bad_points = read_network(host, network, ranges)
    return Derived(bindings, True, bad_points, ())
