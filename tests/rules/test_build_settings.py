"""How an engine is built is part of its contract, with a builder and without one."""

import json
import shutil

import pytest
from support import zoo
from support.machine import needs_rtx
from support.plans import ROOT

from pytest_trt.facts.build_settings import settings_of
from pytest_trt.rules.build_settings import compare_settings
from pytest_trt.trtexec import parse_flags

AMPERE = "--hardwareCompatibilityLevel=ampere+"
SAME = "--hardwareCompatibilityLevel=sameComputeCapability"
OBEY = "--fp16 --precisionConstraints=obey"
PINNED = f"{OBEY} --layerPrecisions=head:fp32,norm*:fp32"
# What release 84a14fd wrote for zoo.relu with zoo.BATCH and each of these flags.
RELEASED = ROOT / "tests/stored/84a14fd"
RELEASED_FLAGS = {
    "defaults": "",
    "tuned": "--noTF32 --workspace=64 --avgTiming=8 --tacticSources=+JIT_CONVOLUTIONS "
    "--builderOptimizationLevel=3 --maxAuxStreams=1 --profilingVerbosity=detailed",
    "pinned": PINNED,
    "from-the-graph": f"--fp16 {AMPERE}",
}


def compare(old, new):
    return compare_settings(*(settings_of(parse_flags(flags)) for flags in (old, new)))


def rules(old, new):
    return [finding.rule for finding in compare(old, new)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("", flag) for flag in ("--fp16", "--bf16", "--best", "--noTF32", "--stronglyTyped")),
        ("--fp16", OBEY),
        (OBEY, PINNED),
        (PINNED, PINNED.replace("head:fp32", "head:fp16")),
        (OBEY, f"{OBEY} --layerOutputTypes=head:fp32"),
        ("--int8", "--int8 --calib=c"),
    ],
)
def test_another_precision_is_an_error_in_both_directions(one, other):
    assert rules(one, other) == ["precision-changed"]
    assert rules(other, one) == ["precision-changed"]


@pytest.mark.parametrize(
    ("more", "less", "words"),
    [
        ("--refit", "", "be refitted"),
        ("--stripAllWeights", "--stripWeights", "take other weights"),
        ("--refit", "--stripAllWeights", "run without a refit"),
        (AMPERE, "", "run on every GPU"),
        (AMPERE, SAME, "run on every GPU"),
        (SAME, "", "run on other GPUs"),
        ("--allowWeightStreaming", "", "stream its weights"),
        ("--vc --excludeLeanRuntime", "", "load in a later TensorRT"),
        ("--vc", "--vc --excludeLeanRuntime", "load without a separate lean runtime"),
        ("", "--vc", "load where host code is not allowed"),
        ("--runtimePlatform=WindowsAMD64", "", "run on the platform WINDOWS_AMD64"),
        ("", "--safe", "load in the STANDARD runtime"),
        ("--setPluginsToSerialize=a.so", "", "load without the library a.so"),
    ],
)
def test_a_lost_capability_is_named(more, less, words):
    (finding,) = compare(more, less)
    assert (finding.rule, finding.level) == ("capability-lost", "error")
    assert f"can no longer {words}" in finding.message


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "--refit"), (SAME, AMPERE), ("--workspace=64", ""), ("--fp16", "--fp16 --maxTactics=4")],
)
def test_a_gain_or_a_matter_of_speed_breaks_nothing(old, new):
    assert rules(old, new) == ["builder-config-changed"]


def test_each_change_is_apart_from_the_others():
    found = compare(f"{PINNED} --refit", f"{OBEY} --layerPrecisions=norm*:fp32 --maxTactics=4")
    assert [finding.change for finding in found] == [
        "layer_precisions: head:FLOAT -> not pinned",
        "flags: +REFIT -> the default",
        "max_tactics: the default -> 4",
    ]


@pytest.fixture
def check(pytester, gate):
    layers = "[norm] n = Relu(x) [head] y = Relu(n)"
    zoo.Spec(f"(float[N,3] x) => (float[N,3] y) {{ {layers} }}").save(pytester.path / "m.onnx")

    def run(flags, *arguments, more=""):
        text = f'[models.m]\nonnx = "m.onnx"\nbuild = "{zoo.BATCH} {flags}"\n{more}'
        (pytester.path / "pytest-trt.toml").write_text(text)
        return gate("--trt", "--trt-gpu=optional", *arguments)

    return run


@needs_rtx
@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("", "--fp16", "precision-changed"),
        (PINNED, OBEY, "precision-changed"),
        (AMPERE, "", "capability-lost"),
        ("--refit", "", "capability-lost"),
    ],
)
def test_with_no_gpu_only_a_waiver_of_that_change_lets_it_pass(check, git, old, new, rule):
    git("init", "-b", "main")
    check(old, "--trt-update")
    git.commit()
    assert check(new).errors == [rule]
    check(new, "--trt-update")
    verdict = check(new, "--trt-against=main")
    assert verdict.errors == [rule]
    waiver = (
        f'[[waivers]]\nmodel = "m"\nrule = "{rule}"\nreason = "agreed with serving"\n'
        f'change = "{verdict.finding(rule)["change"]}"\nexpires = 2999-01-01\n'
    )
    assert check(new, "--trt-against=main", more=waiver).errors == []


@needs_rtx
def test_a_builder_and_the_graph_write_the_same_bytes(pytester, check):
    path, flags = (
        pytester.path / "trt-snapshots/m.json",
        "--fp16 --memPoolSize=workspace:64 --noTF32",
    )
    assert "read the graph" in str(check(flags, "--trt-update").data["checks"])
    from_the_graph = path.read_bytes()
    path.unlink()
    built = check(flags, "--trt-update", more='target.tensorrt = "10.3"')
    assert "built; " in str(built.data["checks"])
    assert path.read_bytes() == from_the_graph


@needs_rtx
class TestReleasedSnapshots:
    @pytest.fixture
    def release(self, pytester, git):
        def commit(name):
            (pytester.path / "trt-snapshots").mkdir()
            shutil.copy(RELEASED / f"{name}.json", pytester.path / "trt-snapshots/m.json")
            git("init", "-b", "main")
            git.commit()
            return RELEASED_FLAGS[name]

        return commit

    @pytest.mark.parametrize("name", ["defaults", "tuned"])
    def test_one_that_has_all_settings_passes_and_judges(self, check, release, name):
        flags = release(name)
        assert check(flags, "--trt-against=main").rules() == []
        assert check(f"{flags} --fp16").errors == ["precision-changed"]

    @pytest.mark.parametrize("name", ["pinned", "from-the-graph"])
    def test_one_that_lacks_some_needs_an_update_and_no_waiver(self, check, release, name):
        flags = release(name)
        assert check(flags).errors == ["builder-config-unverified"]
        assert check(flags, "--trt-update").errors == []
        verdict = check(flags, "--trt-against=main")
        assert verdict.rules() == []
        assert "the builder's settings" in json.dumps(verdict.data["not_verified"])

    def test_one_with_no_settings_serves_a_build_with_none(self, check, release):
        release("from-the-graph")
        assert check("").errors == []

    def test_pins_that_it_could_not_record_do_not_go_unnoticed(self, check, release):
        release("pinned")
        assert check(OBEY).errors == ["builder-config-unverified"]
