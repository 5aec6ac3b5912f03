"""Reading build options from a trtexec command line."""

import random
import re
from pathlib import Path

import msgspec
import pytest

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions, IOFormat
from pytest_trt.facts.snapshot import Range
from pytest_trt.facts.text import trtexec_shape
from pytest_trt.rules.contract.witness import shape_flag
from pytest_trt.trtexec import flags, parse_flags, parse_line, public_flags
from pytest_trt.trtexec.shapes import parse_shapes


@pytest.mark.parametrize(
    ("flags", "bounds"),
    [
        ("--minShapes=x:1 --optShapes=x:2 --maxShapes=x:3", (1, 2, 3)),
        ("--minShapes=x:1 --maxShapes=x:3", (1, 3, 3)),
        ("--optShapes=x:2 --maxShapes=x:3", (2, 2, 3)),
        ("--minShapes=x:1 --optShapes=x:2", (1, 2, 2)),
        ("--minShapes=x:1", (1, 1, 1)),
        ("--shapes=x:2", (2, 2, 2)),
        ("--shapes=x:2 \\\r\n --minShapes=x:1 \\\n --maxShapes=x:3", (1, 3, 3)),
    ],
)
def test_an_omitted_bound_is_filled_in_as_trtexec_does(flags, bounds):
    assert parse_flags(flags).profiles == ({"x": Range(*((size,) for size in bounds))},)


def test_names():
    (profile,) = parse_flags("""--optShapes=in:0:1X2,'a b':scalar,"'é:1'":3""").profiles
    assert {name: r.opt for name, r in profile.items()} == {"in:0": (1, 2), "a b": (), "é:1": (3,)}


@pytest.mark.parametrize(
    "name",
    ["a #1", "#", "a; b", "a \\ b", "a\xa0b", "a,b", "a:1,b", "it's", "'a'", '"', "$a`", "a=b"],
)
def test_a_printed_flag_can_be_read_back(name):
    line = f"{shape_flag('min', name, [1, 3])} {shape_flag('max', name, [8, 3])}  # It's a comment."
    assert parse_flags(line).profiles == ({name: Range((1, 3), (8, 3), (8, 3))},)
    listed = f"{trtexec_shape(name, [2])},{trtexec_shape('z,', [])}"
    assert parse_shapes("--trt-shapes", listed) == {name: (2,), "z,": ()}


@pytest.mark.parametrize("shapes", ['"a #1:2"', "'a #1':2", r"a\ #1:2"])
def test_a_quoted_hash_starts_no_comment(shapes):
    assert list(parse_flags(f"--optShapes={shapes}").profiles[0]) == ["a #1"]


def test_profiles_go_by_their_number():
    profiles = parse_flags("--profile=1 --optShapes=x:8 --profile=0 --optShapes=x:1").profiles
    assert [profile["x"].opt for profile in profiles] == [(1,), (8,)]


def test_formats_and_switches():
    options = parse_flags(
        "--inputIOFormats=fp16:chw2+hwc8,chw --noTF32 --builderOptimizationLevel=1"
    )
    assert options.input_formats == (
        IOFormat("HALF", ("CHW2", "HWC8")),
        IOFormat(None, ("LINEAR",)),
    )
    assert (options.flags, options.optimization_level) == ({"TF32": False}, 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--minshapes=x:1", "Did you mean --minShapes"),
        ("--optShapes x:1", "needs a value"),
        ("--fp16=0", "takes no value"),
        ("--optShapes=x:1,3", "is not NAME:SHAPE"),
        ("--optShapes=x:1 --optShapes=y:1", "given twice"),
        ("--memPoolSize=workspace:2048MiB", "takes 2048MiB for 2048 bytes"),
        ("--tacticSources=CUDNN", "put . or -"),
        ("--sparsity=force", "Use enable"),
        ("--maxBatch=8", "Use --minShapes"),
        ("--loadEngine=m.plan", "--trt-engine"),
        ("--saveEngine=$OUT/m.plan", "shell variable"),
        ("--fp16 m.onnx", "not a flag of trtexec"),
        ("trtexec --fp16 && trtexec --int8", "one trtexec command"),
        ("trtexec --fp16\ntrtexec --int8", "trtexec is not a flag"),
        ("--fp16 trtexec --int8", "trtexec is not a flag"),
        ("--saveEngine=m$$.plan", "shell variable"),
        ("--minShapes=x:1,y:1 --maxShapes=x:2", "Only some of the shape flags name y"),
        ("--profile=1 --optShapes=x:1", "Profile 0 has no shapes"),
        ("--optShapes=x:1 --profile=1 --optShapes=x:2", "follow its own --profile"),
        ("--inputIOFormats=fp16:nchw", "Did you mean chw"),
        ("--optShapes='x:1", "cannot be split"),
    ],
)
def test_errors(flags, words):
    with pytest.raises(UsageError, match=words):
        parse_flags(flags)


def test_a_line_as_it_stands_in_a_script(tmp_path):
    line = """CUDA_VISIBLE_DEVICES=0 /usr/src/tensorrt/bin/trtexec --onnx="my model.onnx" \\
        --saveEngine=out/m.engine --explicitBatch --workspace=512 --fp16 --vc --verbose \\
        --memPoolSize=tacticSharedMem:48K --tacticSources=-cublasLt,+JIT_CONVOLUTIONS ^
        --nvtxMode=verbose --plugins=a.so --staticPlugins=b.so --warmUp=0 --useCudaGraph \\
        --hardwareCompatibilityLevel=Ampere+ --shapes=z:2 --optShapes=x:1 2>&1 | tee build.log"""
    assert parse_flags(line, tmp_path) == BuildOptions(
        profiles=({"z": Range((2,), (2,), (2,)), "x": Range((1,), (1,), (1,))},),
        flags={"FP16": True, "VERSION_COMPATIBLE": True},
        memory_pools={"WORKSPACE": 512 << 20, "TACTIC_SHARED_MEMORY": 48 << 10},
        tactic_sources={"CUBLAS_LT": False, "JIT_CONVOLUTIONS": True},
        profiling_verbosity="DETAILED",
        hardware_compatibility_level="AMPERE_PLUS",
        plugins=(f"{tmp_path}/a.so", f"{tmp_path}/b.so"),
        save_engine=f"{tmp_path}/out/m.engine",
    )


def test_dla_and_layers():
    options = parse_flags(
        "--useDLACore=1 --layerOutputTypes=a:0:fp16+int32 --memPoolSize=dlaSRAM:0.5"
    )
    assert (options.default_device_type, options.flags) == ("DLA", {"DIRECT_IO": True})
    assert options.layer_output_types == {"a:0": ("HALF", "INT32")}
    assert options.memory_pools == {"DLA_MANAGED_SRAM": 1 << 19}
    assert parse_flags("--useDLACore=0 --allowGPUFallback").flags == {"GPU_FALLBACK": True}


@pytest.mark.parametrize(
    "line",
    [
        "&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=m.onnx --noTF32 --refit",
        "# Build it.\ntrtexec --noTF32 --refit  # for now",
        "trtexec --noTF32 \\ --refit; echo done",
        "\ufeff--noTF32\xa0--refit\r\n",
    ],
)
def test_lines_as_they_are_copied(line):
    assert parse_flags(line) == BuildOptions(flags={"TF32": False, "REFIT": True})


@pytest.mark.parametrize(
    "end", ["&", " &", "&&ls", "|tee log", ">log 2>&1", " \\", " \\\n", "; ls"]
)
def test_what_ends_a_command_is_no_part_of_it(tmp_path, end):
    line = f"cd x && TRTEXEC.EXE --saveEngine=m.engine{end}"
    assert parse_flags(line, tmp_path).save_engine == f"{tmp_path}/m.engine"


def test_windows_paths(tmp_path):
    line = r"C:\TensorRT\bin\trtexec.exe --onnx=C:\models\a.onnx --saveEngine=.\out\a.engine"
    assert (
        parse_flags(line, tmp_path, tmp_path / "a.onnx").save_engine == f"{tmp_path}/out/a.engine"
    )
    with pytest.raises(UsageError, match=r"C:\\out\\a.engine is a Windows path"):
        parse_flags(r"--saveEngine=C:\out\a.engine")


@pytest.mark.parametrize(
    ("flags", "variable"),
    [
        ("--fp16 $EXTRA", "$EXTRA"),
        ("--maxShapes=x:${BATCH}x3", "${BATCH}"),
        ('--workspace="$MEMORY"', "$MEMORY"),
        ("--saveEngine=%OUT%\\m.engine", "%OUT%"),
        ("--calib=$(pwd)/c", "$(pwd)"),
    ],
)
def test_a_variable_is_named(flags, variable):
    with pytest.raises(UsageError) as error:
        parse_flags(flags)
    assert f"the shell variable {variable}," in str(error.value)


def test_what_trtexec_itself_refuses():
    line = parse_line("--onnx=m.onnx --dumpKernelText --fp8 --int8 --tacticSources=+CUDNN,-cudnn")
    assert line.run_flags == ("--dumpKernelText",)
    assert [text.split()[0] for text in line.conflicts] == [
        *("--dumpKernelText", "--fp8", "--tacticSources")
    ]
    assert parse_line("--dumpKernelText --safe --int8").conflicts == ()
    assert parse_line("--stronglyTyped --fp8 --int8").conflicts == ()


def test_any_trtexec_line_is_read_or_refused():
    seeded, outcomes = random.Random(0), {True: 0, False: 0}
    source = Path(flags.__file__).read_text() + "--minShapes --optShapes --maxShapes --profile"
    known = sorted(set(re.findall(r"--\w+", source)))
    bits = [
        *"x:,=+-*'\"\\ .\n\0é²٣",
        "1",
        "0",
        "3x4",
        "-1",
        "9" * 5000,
        "1e400",
        "nan",
        "inf",
        "2G",
    ]
    bits += [
        "fp16",
        "chw",
        "int8",
        "workspace",
        "scalar",
        "detailed",
        "ampere+",
        "CUBLAS",
        "~",
        "/",
    ]
    for _ in range(6000):
        words = [
            seeded.choice(known) + "=" * (n > 0) + "".join(seeded.choices(bits, k=n))
            for n in seeded.choices(range(5), k=seeded.randint(1, 2))
        ]
        try:
            options = parse_flags(" ".join(words))
        except UsageError:
            outcomes[False] += 1
        else:
            outcomes[True] += 1
            protocol_safe(options)
    assert min(outcomes.values()) > 300


def protocol_safe(options):
    """What is read has to reach the worker as it is."""
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(options), type=type(options)) == options


@pytest.mark.parametrize(
    "word",
    [
        *("--hub-token=S3cr3t", "--hub-token=ab$S3cr3t", "--hub-token S3cr3t", "--token:S3cr3t"),
        *("hf_S3cr3t", "-pS3cr3t", "https://me:S3cr3t@hub/m.onnx", "TOKEN=S3cr3t"),
        "--onnx=https://hub/other.onnx?S3cr3t --saveEngine=m.engine",
        "--remoteAutoTuningConfig=a --remoteAutoTuningConfig=ssh://me:$S3cr3t@board",
    ],
)
def test_an_error_repeats_no_secret(tmp_path, word):
    with pytest.raises(UsageError) as error:
        parse_flags(f"--fp16 {word}", tmp_path, tmp_path / "m.onnx")
    assert "S3cr3t" not in str(error.value)


def test_only_what_decides_the_engine_is_public():
    line = "K=1 trtexec --onnx=m --fp16 --remoteAutoTuningConfig=pw '--shapes=a b:1' | tee log # x"
    assert public_flags(line) == "--fp16 '--remoteAutoTuningConfig=***' '--shapes=a b:1'"
