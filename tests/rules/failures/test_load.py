"""Load errors that no available TensorRT gives, worded as the libraries of 10 and 11 have them."""

import pytest
from msgspec.structs import replace
from support import replay

from pytest_trt.facts.captured import Failure, FileFacts, Library
from pytest_trt.rules.failures.load import judge_load, judge_loaded

RUNNER = replace(replay.reply("relu", "start").environment, library=Library("tensorrt", "10.3.0"))


def judge(message, version="10.3.0.26", rtx=False):
    file = FileFacts("engine", 1, f"a plan built by {version}", version, rtx)
    log = (message, "Engine deserialization failed.")
    return judge_load(Failure("tensorrt", "TensorRT refused the plan", log), file, RUNNER)


@pytest.mark.parametrize(
    ("message", "rule", "words"),
    [
        ("Version tag does not match. Note: Current Version: 239", "version-mismatch", "10.3.0"),
        (
            "generated on an incompatible device, expecting compute 8.6 got compute 7.5",
            "device-mismatch",
            "built for compute capability 7.5, and this GPU has 8.6",
        ),
        ("not compatible with this hardware-compatible engine.", "device-mismatch", "compute"),
        ("The current device only supports 20 multiprocessors but", "device-mismatch", "GPU's 20"),
        ("Platform specific tag mismatch detected", "device-mismatch", "operating system"),
        ("Cannot find plugin: AddScalar, version: 1, namespace:.", "plugin-missing", "AddScalar,"),
        ("corresponding plugin creator not found in Plugin Registry", "plugin-missing", "plugin"),
        ("since IRuntime::getEngineHostCodeAllowed() is false", "host-code-refused", "native code"),
        ("Size specified in header does not match archive size", "file-truncated", "cut short"),
        ("Cannot deserialize safety engine", "load-failed", "safety engine"),
        ("Inconsistent setting of NVIDIA_TF32_OVERRIDE env var at build", "load-failed", "TF32"),
        (
            "Requested amount of GPU memory (99 bytes) could not be allocated",
            "gpu-memory-exhausted",
            "no room",
        ),
        ("CUDA initialization failure with error: 35", "runner-broken", "driver"),
        ("Unsupported SM: 0x601", "runner-broken", "cannot use"),
        ("something new", "load-failed", "refused the plan"),
    ],
)
def test_one_cause(message, rule, words):
    finding = judge(message)
    assert (finding.rule, finding.log[0]) == (rule, message)
    assert words in finding.message


def test_the_header_decides_where_the_log_is_vague():
    assert "which is newer" in judge("old deserialization call", "10.16.1.11").message
    assert judge("Magic tag does not match", "8.2.3.0").rule == "version-mismatch"
    assert "do not load each other's" in judge("kEXPECTED_MAGIC_TAG", "1.4.0.76", rtx=True).message
    # A version-compatible plan may differ in version, and fail for another reason.
    assert judge("Cannot find plugin: P, version: 1", "10.0.1.6").rule == "plugin-missing"


def test_another_model_of_gpu_warns():
    loaded = replay.reply("relu", "load")
    said = ("Using an engine plan file across different models of devices is not supported",)
    assert judge_loaded(loaded) == []
    assert [f.rule for f in judge_loaded(replace(loaded, warnings=said))] == ["device-differs"]
