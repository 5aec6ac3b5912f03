"""Hold every TensorRT name that we use against the listed API of real releases."""

import ast
import inspect
import json
import re
import typing
from types import SimpleNamespace

import pytest
from support.plans import ROOT, SHARED

from pytest_trt import BuildOptions, TacticRecorder
from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.facts.build import PRECISION_FLAGS
from pytest_trt.runtime import api, host, lines
from pytest_trt.trtexec import flags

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
BUILDING |= {"MemoryPoolType", "PreviewFeature", "TacticSource", "IProgressMonitor", "ITimingCache"}
UNLISTED = {"ILayer", "ILayer_weak", "Member", "Enum"}  # The installed TensorRT answers for ILayer.
PROTOCOLS = {
    name: cls
    for name, cls in vars(api).items()
    if inspect.isclass(cls) and cls.__module__ == api.__name__ and name[0] != "_"
}


def members(protocol):
    methods = {name for name, value in vars(protocol).items() if inspect.isfunction(value)}
    return {name for name in methods | set(typing.get_type_hints(protocol)) if name[0] != "_"} - {
        "IInt8EntropyCalibrator2"  # The listings leave the calibrators out.
    }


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


def line_of(listing):
    return lines.Line(SimpleNamespace(__name__=listing["module"], __version__=listing["version"]))


def applies(listing, protocol):
    """Return whether `lines.Line` would let the runtime use this protocol on this release."""
    line = line_of(listing)
    features = {"": True, "weak": line.weakly_typed, "editable": line.has_editable_caches}
    features["rtx"] = line.library.rtx
    return features.get(protocol.partition("_")[2], line.tactic_method == "selector")


def listed(listing, protocol):
    protocol = protocol.partition("_")[0]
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
        if applies(listing, name) and (builds or not {name, member} & BUILDING)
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
        for name in ("IRuntimeConfig_rtx", "IRuntimeCache_rtx"):
            assert members(PROTOCOLS[name]) <= set(listed(listing, name))
    if listing["module"] == lines.LEAN:
        assert "get_tensor_format_desc" in engine
        return
    assert "init_libnvinfer_plugins" in listing["functions"]
    assert "STRONGLY_TYPED" in enums["NetworkDefinitionCreationFlag"]
    assert set(flags.FORMATS.values()) == set(enums["TensorFormat"])
    assert set(flags.DTYPES.values()) <= set(enums["DataType"])
    assert set(flags.POOLS.values()) <= set(enums["MemoryPoolType"])
    assert "JSON" in enums["LayerInformationFormat"]
    line = line_of(listing)
    if line.weakly_typed:
        assert listed(listing, "ITensor")["dtype"] == "rw"
    if line.tactic_method is not None:
        needed = {"selector": "DISABLE_TIMING_CACHE", "timing-cache": "EDITABLE_TIMING_CACHE"}
        assert needed[line.tactic_method] in enums["BuilderFlag"]
    if line.tactic_method == "selector":
        assert set(listed(listing, "IAlgorithmSelector")) <= set(vars(TacticRecorder))


@pytest.fixture
def fullest():
    """TensorRT 10.16 has every builder option of the other releases that we offer."""
    if not LISTINGS:
        pytest.skip("the API listings are not here")
    return json.loads(LISTINGS["tensorrt-10.16.1.11"].read_text())


def test_build_options_name_real_properties_and_members(fullest):
    enums, hints = fullest["enums"], typing.get_type_hints(BuildOptions)
    for field, (attribute, enum) in lines.CONFIG_PROPERTIES.items():
        assert listed(fullest, "IBuilderConfig")[attribute] == "rw"
        if enum:
            assert set(typing.get_args(typing.get_args(hints[field])[0])) == set(enums[enum])
    named = {name for fields in flags.SWITCHES.values() for name in fields.get("flags", ())}
    assert named | set(PRECISION_FLAGS) <= set(enums["BuilderFlag"])
    assert set(flags.TACTIC_SOURCES.values()) == set(enums["TacticSource"])
    assert set(flags.PREVIEW_FEATURES.values()) == set(enums["PreviewFeature"])


def test_the_double_has_only_real_names_and_arguments(fullest):
    tree = ast.parse((ROOT / "tests/support/double.py").read_text())
    doubled = [n for n in tree.body if isinstance(n, ast.ClassDef) and n.name in fullest["classes"]]
    assert len(doubled) == 6
    for cls in doubled:
        real = listed(fullest, cls.name)
        for method in (n for n in cls.body if isinstance(n, ast.FunctionDef) and n.name[0] != "_"):
            count = sum(argument.arg != "self" for argument in method.args.args)
            assert count == len(re.findall(r"(?:\(|, )\w+: ", real[method.name][0])), method.name


@pytest.mark.builder
def test_layers_against_the_installed_tensorrt(pytester):
    script = f"""
import {host.installed()[0]} as trt
assert not [name for name in {sorted(members(api.ILayer))} if not hasattr(trt.ILayer, name)]
"""
    assert pytester.runpython_c(script).ret == 0
