"""Hold every TensorRT name that we use to the API of real releases. tools/list_api.py lists it."""

import ast
import inspect
import json
import typing
from types import SimpleNamespace

import pytest
from support.plans import ROOT

from pytest_trt import BuildOptions, TacticRecorder, catalog
from pytest_trt.catalog import spans
from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.facts.build import PRECISION_FLAGS
from pytest_trt.runtime import api, modules, releases
from pytest_trt.trtexec import flags

LISTINGS = {p.stem: json.loads(p.read_text()) for p in sorted((ROOT / "tests/api").glob("*.json"))}
FULL = [name for name in LISTINGS if name.startswith("tensorrt-")]
# Only a release that builds needs these.
BUILDING = {
    *("Builder", "IBuilderConfig", "INetworkDefinition", "ITensor", "ILayer", "ITimingCache"),
    *("OnnxParser", "ParserError", "IOptimizationProfile", "BuilderFlag", "TensorFormat"),
    *("NetworkDefinitionCreationFlag", "MemoryPoolType", "PreviewFeature", "TacticSource"),
}
PROTOCOLS = {
    name: cls
    for name, cls in vars(api).items()
    if inspect.isclass(cls) and cls.__module__ == api.__name__
    if name[0] != "_" and name not in ("Member", "Enum")
}


def members(protocol):
    methods = {name for name, value in vars(protocol).items() if inspect.isfunction(value)}
    return {name for name in methods | set(typing.get_type_hints(protocol)) if name[0] != "_"}


def attributes(tree):
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


MODULES = {p.stem: ast.parse(p.read_text()) for p in (ROOT / "pytest_trt/runtime").glob("*.py")}
# What the rest of the runtime touches, and so has to exist everywhere. `Release` has methods and
# attributes that are named after what they wrap.
UNGUARDED = set().union(*(attributes(tree) for name, tree in MODULES.items() if name != "releases"))
UNGUARDED -= {*vars(releases.Release), *BuildOptions.__struct_fields__}


def release_of(name):
    module, _, version = name.partition("-")
    return releases.release_of(SimpleNamespace(__name__=module, __version__=version))


def applies(release, protocol):
    """Return whether the runtime would use this protocol on this release."""
    name, _, feature = protocol.partition("_")
    builds = release.library.module in (modules.FULL, modules.RTX)
    return (builds or name not in BUILDING) and {
        "": True,
        "8": isinstance(release, releases.Release8),
        "editable": release.has_editable_caches,
        "monitor": builds and release.has_progress_monitor,
        "parser": release.has_parser_refitter,
        "rtx": release.library.rtx,
        "selector": release.tactic_method == "selector",
        "weak": release.weakly_typed,
    }[feature]


def listed(listing, protocol):
    return LISTINGS[listing].get(protocol.partition("_")[0], {})


@pytest.mark.parametrize("listing", LISTINGS)
def test_only_releases_py_touches_what_a_release_lacks(listing):
    release = release_of(listing)
    absent = [
        f"{name}.{member}"
        for name, protocol in PROTOCOLS.items()
        for member in members(protocol)
        if "_" in name or member in UNGUARDED
        if applies(release, name) and applies(release, member.partition("_")[0])
        if member not in listed(listing, name)
    ]
    assert absent == []


@pytest.mark.parametrize("listing", LISTINGS)
def test_calls_have_as_many_arguments_as_an_overload_takes(listing):
    release = release_of(listing)
    # Release8 reads layouts by binding, and a context takes a config only on RTX.
    unused = {"create_execution_context"}
    if release.number == (8, 5):
        unused |= {m for m in members(api.ICudaEngine) if "format" in m or "vector" in m}
        unused |= {"get_tensor_components_per_element"}
    for name, protocol in PROTOCOLS.items():
        for member in members(protocol) - set(typing.get_type_hints(protocol)) - unused:
            if name.partition("_")[0] != "Module" and member in listed(listing, name):
                ours = len(inspect.signature(getattr(protocol, member)).parameters) - 1
                overloads = listed(listing, name)[member]
                assert ours in [len(types.split()) for types in overloads], (name, member)
    for types in listed(listing, "ICudaEngine").get("get_tensor_profile_values", ()):
        assert types.endswith(" str")  # The profile comes first, whatever the labels say.


def test_every_member_exists_in_some_release():
    for name, protocol in PROTOCOLS.items():
        assert members(protocol) <= {m for each in LISTINGS for m in listed(each, name)}, name


@pytest.mark.parametrize("listing", LISTINGS)
def test_what_releases_py_assumes(listing):
    has, release = LISTINGS[listing], release_of(listing)
    eight, engine = isinstance(release, releases.Release8), has["ICudaEngine"]
    assert set(has["DataType"]) <= set(NUMPY_NAMES)
    assert list(has["TensorLocation"]) == ["DEVICE", "HOST"]
    assert eight or {"get_tensor_profile_values", "get_tensor_format_desc"} <= set(engine)
    assert eight or "all_creators" in has["IPluginRegistry"]
    assert not eight or has["IExecutionContext"]["active_optimization_profile"] == "rw"
    if "get_engine_stat" in engine:
        assert {"STRIPPED_WEIGHTS_SIZE", "TOTAL_WEIGHTS_SIZE"} <= set(has["EngineStat"])
    if release.library.module == modules.LEAN:
        return
    assert "init_libnvinfer_plugins" in has["Module"]
    assert ("EXPLICIT_BATCH" if eight else "STRONGLY_TYPED") in has["NetworkDefinitionCreationFlag"]
    assert eight or {"node_name", "node_operator"} <= set(has["ParserError"])
    assert set(has["TensorFormat"]) <= set(flags.FORMATS.values())
    assert has["EngineInspector"]["execution_context"] == "rw"
    assert "JSON" in has["LayerInformationFormat"]
    assert not release.weakly_typed or has["ITensor"]["dtype"] == "rw"
    if release.tactic_method is not None:
        needed = {"selector": "DISABLE_TIMING_CACHE", "timing-cache": "EDITABLE_TIMING_CACHE"}
        assert needed[release.tactic_method] in has["BuilderFlag"]
    if release.tactic_method == "selector":
        assert set(has["IAlgorithmSelector"]) <= set(vars(TacticRecorder))


@pytest.mark.parametrize("listing", FULL)
def test_the_catalog_of_settings_agrees_with_the_wheels(listing):
    number = release_of(listing).number
    names = {member for group in LISTINGS[listing].values() for member in group}
    names |= {f"{enum}.{member}" for enum, group in LISTINGS[listing].items() for member in group}
    for name, has_it in spans.table("builder").items():
        attribute = releases.CONFIG_PROPERTIES.get(name, (name,))[0]
        assert (attribute in names) == (catalog.listed(number) in has_it), name


def test_build_options_name_real_properties_and_members():
    hints, fullest = typing.get_type_hints(BuildOptions), LISTINGS["tensorrt-10.16.1.11"]
    for field, (attribute, enum) in releases.CONFIG_PROPERTIES.items():
        assert fullest["IBuilderConfig"][attribute] == "rw"
        if enum:
            assert set(typing.get_args(typing.get_args(hints[field])[0])) == set(fullest[enum])

    def anywhere(enum):
        return {member for listing in FULL for member in LISTINGS[listing][enum]}

    named = {name for fields in flags.SWITCHES.values() for name in fields.get("flags", ())}
    assert named | set(PRECISION_FLAGS) <= anywhere("BuilderFlag")
    assert set(flags.DTYPES.values()) <= anywhere("DataType")
    assert set(flags.POOLS.values()) <= anywhere("MemoryPoolType")
    assert set(flags.FORMATS.values()) == anywhere("TensorFormat")
    assert set(flags.TACTIC_SOURCES.values()) == anywhere("TacticSource")
    assert set(flags.PREVIEW_FEATURES.values()) == anywhere("PreviewFeature")


def test_the_double_has_only_real_names_and_arguments():
    real = LISTINGS["tensorrt-11.4.0.106"]
    tree = ast.parse((ROOT / "tests/support/double.py").read_text())
    doubled = [n for n in tree.body if isinstance(n, ast.ClassDef) and n.name in PROTOCOLS]
    doubled = [cls for cls in doubled if cls.name != "Module"]
    assert len(doubled) == 3
    for cls in doubled:
        for method in (n for n in cls.body if isinstance(n, ast.FunctionDef) and n.name[0] != "_"):
            count = len(method.args.args) - 1
            assert count == len(real[cls.name][method.name][0].split()), method.name
