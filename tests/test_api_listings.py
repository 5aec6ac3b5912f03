"""Hold every TensorRT name that we use against the listed API of real releases."""

import ast
import inspect
import json
import re
import typing

import pytest
from support.plans import ROOT, SHARED

from pytest_trt import trtexec
from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.runtime import api, host, lines

LISTINGS = {path.stem: path for path in sorted((SHARED / "reference/api").glob("*.json"))}
# Only a line that builds needs these.
BUILDING = {
    "Builder",
    "IBuilderConfig",
    "INetworkDefinition",
    "ITensor",
    "OnnxParser",
    "ParserError",
}
BUILDING |= {"BuilderFlag", "NetworkDefinitionCreationFlag", "TensorFormat", "IOptimizationProfile"}
UNLISTED = {"ILayer", "Member", "Enum"}  # The installed TensorRT answers for ILayer.
PROTOCOLS = {
    name: cls
    for name, cls in vars(api).items()
    if inspect.isclass(cls) and cls.__module__ == api.__name__ and name[0] != "_"
}


def members(protocol):
    methods = {name for name, value in vars(protocol).items() if inspect.isfunction(value)}
    return {name for name in methods | set(typing.get_type_hints(protocol)) if name[0] != "_"}


def attributes(path):
    return {n.attr for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Attribute)}


# What the rest of the runtime touches, and so has to exist everywhere.
UNGUARDED = set().union(
    *(attributes(p) for p in (ROOT / "pytest_trt/runtime").glob("*.py") if p.name != "lines.py")
)


@pytest.fixture(params=list(LISTINGS) or [None])
def listing(request):
    if request.param is None:
        pytest.skip("the API listings are not here")
    return json.loads(LISTINGS[request.param].read_text())


def listed(listing, protocol):
    if protocol == "Module":
        return listing["classes"] | listing["enums"] | listing["functions"]
    return listing["classes"].get(protocol, {}).get("members", {})


def test_only_lines_py_touches_what_a_release_lacks(listing):
    builds = listing["module"] in (lines.FULL, lines.RTX)
    absent = [
        f"{name}.{member}"
        for name, protocol in PROTOCOLS.items()
        for member in members(protocol) & UNGUARDED
        if name not in UNLISTED and member not in listed(listing, name)
        if builds or not {name, member} & BUILDING
    ]
    assert absent == []


def test_calls_have_as_many_arguments_as_an_overload_takes(listing):
    for name, protocol in PROTOCOLS.items():
        for member in members(protocol) - set(typing.get_type_hints(protocol)):
            overloads = listed(listing, name).get(member)
            if isinstance(overloads, list):
                ours = len(inspect.signature(getattr(protocol, member)).parameters) - 1
                counts = [len(re.findall(r"(?:\(|, )\w+: ", text)) for text in overloads]
                assert ours in counts, (name, member, overloads)
    (values,) = listed(listing, "ICudaEngine")["get_tensor_profile_values"]
    assert re.search(r"name: [^,]*[Ii]nt[^,]*, profile_index: str", values)


def test_every_member_exists_in_some_release():
    if not LISTINGS:
        pytest.skip("the API listings are not here")
    listings = [json.loads(path.read_text()) for path in LISTINGS.values()]
    for name, protocol in PROTOCOLS.items():
        if name not in UNLISTED:
            assert members(protocol) <= {m for each in listings for m in listed(each, name)}, name


def test_what_lines_py_assumes(listing):
    enums, engine = listing["enums"], listed(listing, "ICudaEngine")
    assert set(enums["DataType"]) <= set(NUMPY_NAMES)
    assert {"STATIC", "USER_MANAGED"} <= set(enums["ExecutionContextAllocationStrategy"])
    assert set(enums["TensorLocation"]) == {"DEVICE", "HOST"}
    assert "AMPERE_PLUS" in enums["HardwareCompatibilityLevel"]
    if "get_engine_stat" in engine:
        assert "STRIPPED_WEIGHTS_SIZE" in enums["EngineStat"]
    if listing["module"] == lines.RTX:
        assert members(api.IRuntimeConfig) <= set(listed(listing, "IRuntimeConfig"))
    if listing["module"] == lines.LEAN:
        assert "get_tensor_format_desc" in engine
        return
    assert "init_libnvinfer_plugins" in listing["functions"]
    assert "STRONGLY_TYPED" in enums["NetworkDefinitionCreationFlag"]
    assert set(trtexec._FORMATS.values()) == set(enums["TensorFormat"])
    assert set(trtexec._DTYPES.values()) <= set(enums["DataType"])
    assert {f for flags in trtexec._BUILDER_FLAGS.values() for f in flags} <= set(
        enums["BuilderFlag"]
    )
    if listing["module"] == lines.FULL and listing["version"].startswith("10."):
        assert set(trtexec._PRECISIONS.values()) <= set(enums["BuilderFlag"])
        assert listed(listing, "ITensor")["dtype"] == "rw"


@pytest.mark.builder
def test_layers_against_the_installed_tensorrt(pytester):
    script = f"""
import {host.installed()[0]} as trt
assert not [name for name in {sorted(members(api.ILayer))} if not hasattr(trt.ILayer, name)]
"""
    assert pytester.runpython_c(script).ret == 0
