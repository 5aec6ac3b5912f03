"""A line for another release of trtexec, and our lists of flags against the catalog."""

import pytest

from pytest_trt.catalog import RELEASES, spans
from pytest_trt.catalog.flags import releases_with, values_of
from pytest_trt.trtexec import flags, parse_flags, parse_line
from pytest_trt.trtexec.releases import for_release, misread_sizes, needs
from pytest_trt.trtexec.shapes import Profiles

OF_TENSORRT_9 = {"--nativeInstanceNorm", "--ni"}
OF_RTX = {"--computeCapabilities", "--runtimeCacheFile", "--useGpu"}
MISTAKES = {"--fp32", "--strictTypes", "-v"}


def test_we_know_the_flags_of_every_release_and_no_others():
    lists = flags.SWITCHES, flags.VALUED, flags.PATHS, Profiles.FLAGS, flags.IGNORED, flags.REFUSED
    ours = [flag for each in lists for flag in each]
    real = [name for name in spans.table("flags") if name.startswith("-") and "=" not in name]
    assert sorted(ours) == sorted({*real, *OF_TENSORRT_9, *OF_RTX, *MISTAKES})


def test_we_know_the_values_of_every_release():
    assert set(values_of("--memPoolSize")) == set(flags.POOLS)
    assert set(values_of("--preview")) == set(flags.PREVIEW_FEATURES)
    assert set(values_of("--tacticSources")) == {name.upper() for name in flags.TACTIC_SOURCES}
    for kind, ours in ("type", flags.DTYPES), ("format", flags.FORMATS):
        real = {name.split()[1] for name in spans.table("flags") if name.startswith(f"{kind} ")}
        assert real == set(ours) - {"linear"}


@pytest.mark.parametrize(
    ("line", "version", "written"),
    [
        (
            "--workspace=4096 --explicitBatch --fp16",
            (10, 3),
            "--memPoolSize=workspace:4096M --fp16",
        ),
        ("--workspace=64 --fp16", (8, 6), "--workspace=64 --fp16"),
        ("--workspace=2G", (8, 6), "--workspace=2048"),
        ("--workspace=1 --memPoolSize=dlaSRAM:1", (10, 3), "--memPoolSize=workspace:1M,dlaSRAM:1"),
        ("--memPoolSize=workspace:2G,tacticSharedMem:48K", (8, 5), "--memPoolSize=workspace:2048M"),
        ("--memPoolSize=workspace:512", (10, 0), "--memPoolSize=workspace:512M"),
        ("--buildOnly --nvtxMode=verbose", (10, 0), "--skipInference --profilingVerbosity=verbose"),
        ("--heuristic", (10, 0), "--builderOptimizationLevel=2"),
        ("--heuristic --builderOptimizationLevel=1", (10, 0), "--builderOptimizationLevel=1"),
        ("--staticPlugins=a.so --plugins=b.so", (8, 5), "--plugins=a.so --plugins=b.so"),
        ("--stripAllWeights", (10, 0), "--refit --stripWeights"),
        ("--onnx=m.onnx --best --int8 --calib=c --noTF32", (11, 1), "--onnx=m.onnx --noTF32"),
        ("--inputIOFormats=fp16:chw2+chw,int32:chw", (11, 4), "--inputIOFormats=chw2+chw,chw"),
        ("--inputIOFormats=linear,FP16:CHW", (10, 3), "--inputIOFormats=TYPE:chw,fp16:chw"),
        ("--tacticSources=-cudnn,+jit_convolutions", (11, 0), "--tacticSources=+jit_convolutions"),
        ("--tacticSources=-CUDNN --preview=+profileSharing0806", (11, 0), ""),
        ("--fp16 --workspace=1 --noTF32", (1, 4), "--memPoolSize=workspace:1M --noTF32"),
    ],
)
def test_a_line_for_a_release(line, version, written):
    assert " ".join(for_release(parse_line(line).words, version)) == written


@pytest.mark.parametrize("version", RELEASES, ids=str)
def test_a_release_takes_all_of_the_line_that_is_written_for_it(version):
    line = (
        f"{' '.join(flags.SWITCHES)} --workspace=1G --memPoolSize=tacticSharedMem:48K,dlaSRAM:1 "
        "--tacticSources=-cublasLt,+JIT_CONVOLUTIONS --inputIOFormats=fp16:chw --shapes=x:1 "
        f"--preview={','.join(f'+{name}' for name in flags.PREVIEW_FEATURES)} --infStreams=2 "
        "--hardwareCompatibilityLevel=sameComputeCapability --layerPrecisions=a:FP16 --maxTactics=1"
    )
    written = for_release(parse_line(line).words, version)
    assert [n for word in written for n in needs(word) if version not in releases_with(n)] == []
    assert [size for word in written for size in misread_sizes(word, version)] == []
    assert parse_flags(" ".join(written)).memory_pools["WORKSPACE"] == 1 << 30


def test_a_line_remembers_its_flags_but_no_secret():
    line = parse_line("K=1 trtexec --fp16 --safe --remoteAutoTuningConfig=ssh://u:pw@h | tee log")
    assert line.words == ("--fp16", "--safe", "--remoteAutoTuningConfig=ssh://***@h")
