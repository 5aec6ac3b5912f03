"""The verdict on flags, by the target's release, GPU and platform."""

import pytest

from pytest_trt import BuildOptions
from pytest_trt.rules.target.flags import judge_flags
from pytest_trt.settings.project import Target
from pytest_trt.trtexec import Line, flags_among, parse_line

AMPERE = "--hardwareCompatibilityLevel=ampere+"


def judge(line, *target, by_trtexec=True):
    return judge_flags(parse_line(line), Target(*target), by_trtexec=by_trtexec)


@pytest.mark.parametrize(
    ("line", "target", "message", "remedy"),
    [
        ("--workspace=64", ["10.3"], "last release with it is 8.6", "--memPoolSize=workspace:64M"),
        ("--explicitBatch", ["10"], "10.16 does not take --explicitBatch", "Take it out."),
        ("--minTiming=1", ["10.0"], "does not take --minTiming", "Take it out."),
        ("--buildOnly", ["10.3"], "does not take --buildOnly", "Write --skipInference"),
        ("--fp16", ["11.1"], "last release with it is 10.16", "FP16 with ModelOpt's AutoCast"),
        ("--int8", ["11.5.0"], "11.5 does not take --int8", "Quantize the ONNX model to INT8"),
        ("--inputIOFormats=fp16:chw", ["11"], "a type in --inputIO", "--inputIOFormats=chw "),
        ("--inputIOFormats=chw", ["10.3"], "a format with no type", "--inputIOFormats=TYPE:chw"),
        ("--inputIOFormats=int64:chw", ["8.6"], "type int64", "use TensorRT 10.0"),
        ("--inputIOFormats=fp16:hwc16", ["10.3"], "format hwc16", "use TensorRT 10.10"),
        ("--tacticSources=-cudnn", ["11.0"], "CUDNN in --tacticSources", "Take it out."),
        ("--stronglyTyped", ["8.5"], "first release with it is 10.0", "use TensorRT 10.0"),
        ("--skipInference", ["8.5"], "first release with it is 8.6", "Write --buildOnly"),
        ("--profile=0 --optShapes=x:1", ["8.6"], "take --profile", "use TensorRT 10.0"),
        ("--optShapes=*:1", ["8.6"], "a name with * in --optShapes", "use TensorRT 10.0"),
        ("--decomposableAttentions=*", ["10.13"], "with it is 10.14", "use TensorRT 10.14"),
        ("--ni", ["10.3"], "No release from 8.5 to 11.1", "Take it out."),
        ("--inputIOFormats=FP16:chw", [], "No release of trtexec takes the type FP16", "=fp16:chw"),
        ("--inputIOFormats=fp16:linear", [], "the format linear", "=fp16:chw"),
        (
            "--workspace=1 --maxTactics=1",
            [],
            "both --workspace and --maxTactics",
            "target.tensorrt",
        ),
        ("--fp8", ["10.3", "8.6"], "--fp8 asks for FP8, which compute capability 8.6", "FP16"),
        ("--fp8", [None, "8.7"], "needs 8.9 or later", "FP16"),
        ("--fp8", ["8.6", "9.0"], "first release with it is 10.0", "TensorRT 10"),
        (f"--fp8 {AMPERE}", ["10.3", "9.0"], "also to run on Ampere", "Take out FP8"),
        ("--bf16", ["10.3", "7.5"], "needs 8.0 or later", "in FP16."),
        ("--best --bf16", ["10.3", "7.5"], "--bf16 asks for BF16", "in FP16."),
        ("--int4", ["10.3", "7.5"], "--int4 asks for INT4", "INT8"),
        ("--outputIOFormats=bf16:chw", [None, "7.5"], "--outputIOFormats asks for BF16", "FP16"),
        (AMPERE, ["10.3", "7.5"], "ampere+ needs compute capability 8.0", "Take it out"),
        ("--useDLACore=0", ["11.1", "8.7"], "TensorRT 11.1 does not support", "JetPack"),
        ("--useDLACore=0", ["10.3", "8.6"], "8.6 has none", "Build for the GPU"),
        ("--useDLACore=0", [None, None, "linux-x86_64"], "linux-x86_64 has none", "the GPU"),
        ("", ["10.5", "7.0"], "last release that does is 10.4", "Use TensorRT 10.4"),
        ("", ["10.0", "6.1"], "last release that does is 8.6", "Use TensorRT 8.6"),
        ("", ["10.3", "12.0"], "No release before 10.8", "Use TensorRT 10.8"),
        ("", ["11.3", "8.7"], "No JetPack has it", "your JetPack"),
        # What the release lacks is not also held against the GPU.
        ("--fp8", ["11.1", "8.6"], "does not take --fp8", "Quantize"),
        (AMPERE, ["8.5", "7.5"], "does not take --hardwareCompatibilityLevel", "8.6"),
    ],
)
def test_a_blocker_says_what_to_write(line, target, message, remedy):
    (finding,) = judge(line, *target)
    assert finding.level == "error"
    assert message in finding.message
    assert remedy in finding.remedy


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("--workspace=64 --explicitBatch --explicitPrecision --minTiming=1 --fp16", ["8.5"]),
        ("--workspace=64 --fp16 --int8", []),
        ("--ni --runtimeCacheFile=c --fp16", []),
        ("--stronglyTyped --directIO --useCudaGraph --plugins=a.so --noDataTransfers", ["11.1"]),
        ("--best", ["10.3", "7.5"]),
        ("--best", ["8.5", "5.3"]),
        ("--stronglyTyped --bf16", ["10.3", "7.5"]),
        ("--fp8 --bf16 --int4", ["10.3", "8.9"]),
        ("--hardwareCompatibilityLevel=Ampere+ --tacticSources=-cublasLt", ["8.6", "8.0"]),
        ("--useDLACore=0 --memPoolSize=workspace:2G", ["10.3", "8.7", "linux-aarch64"]),
        ("--useDLACore=0", ["11.4.1", "8.7"]),
        ("--useDLACore=-1", ["11.1", "8.6"]),
        ("--bf16 --workspace=1", ["9.3", "8.0"]),
        ("--runtimeCacheFile=c --inputIOFormats=chw", ["1.4", "12.0"]),
        ("--memPoolSize=workspace:2048M", ["8.5"]),
        ("", ["10.4", "7.0"]),
    ],
)
def test_what_builds_passes(line, target):
    assert judge(line, *target) == []


def test_a_line_that_only_a_real_trtexec_could_read_is_judged_too():
    words = [
        "--memPoolSize=workspace:2048MiB,",
        "--shapes=x",
        "--markDebug=x",
        "--token=s",
        "--fp8",
    ]
    (finding,) = judge_flags(Line(words=flags_among(words)), Target("11.1"), by_trtexec=True)
    assert "--fp8" in finding.message


def test_all_blockers_come_at_once():
    line = "--fp16 --int8 --calib=c --workspace=1 --tacticSources=-CUDNN,-CUBLAS --useDLACore=0"
    found = judge(line, "11.1")
    assert [each.rule for each in found] == ["trtexec-would-refuse"] * 6 + ["target-lacks-feature"]


@pytest.mark.parametrize(
    ("size", "release", "read"), [("2G", "8.6", "2,097,152"), ("2048", "10.0", "2,048")]
)
def test_a_size_that_a_release_misreads_is_a_warning(size, release, read):
    (finding,) = judge(f"--memPoolSize=workspace:{size}", release)
    assert finding.level == "warning"
    assert finding.message == f"trtexec {release} reads {size} in --memPoolSize as {read} bytes."
    assert finding.remedy == "Write --memPoolSize=workspace:2048M."


class TestOptionsAlone:
    def test_the_spelling_does_not_count(self):
        line = "--workspace=1 --inputIOFormats=hwc16 --profile=0 --optShapes=x:1"
        assert judge(line, "10.3", by_trtexec=False) == []
        assert judge(line, "8.5", by_trtexec=False) == []

    @pytest.mark.parametrize(
        ("options", "target", "message", "remedy"),
        [
            ({"flags": {"FP16": True}}, ["11.0"], "BuilderFlag.FP16", "AutoCast"),
            ({"layer_precisions": {"a": "HALF"}}, ["11.0"], "single layers", "their types"),
            ({"calibration_cache": "c"}, ["11.0"], "a calibration cache", "Quantize"),
            ({"tactic_sources": {"CUDNN": True}}, ["11.0"], "TacticSource.CUDNN", "without it"),
            ({"optimization_level": 5}, ["8.5"], "first release with it is 8.6", "8.6"),
            ({"strongly_typed": True}, ["8.6"], "STRONGLY_TYPED", "10.0"),
            ({"flags": {"FP4": True}}, ["10.8", "8.6"], "The build asks for FP4", "FP16"),
        ],
    )
    def test_a_blocker(self, options, target, message, remedy):
        (finding,) = judge_flags(Line(BuildOptions(**options)), Target(*target), by_trtexec=False)
        assert message in finding.message
        assert remedy in finding.remedy

    def test_what_is_off_or_as_by_default_needs_no_release(self):
        options = BuildOptions(
            flags={"PREFER_PRECISION_CONSTRAINTS": False},
            hardware_compatibility_level="NONE",
            optimization_level=3,
        )
        for release in "8.5", "11.1":
            assert judge_flags(Line(options), Target(release), by_trtexec=False) == []
