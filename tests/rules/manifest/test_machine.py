"""Whether a TensorRT, a GPU and a platform suit a manifest's engine."""

import pytest
from msgspec.structs import replace
from support.manifests import H200, manifest

from pytest_trt.facts.manifest import InstalledTensorRT
from pytest_trt.rules.manifest import machine

OPEN, VERSION, DEVICE = ["machine-unverified"], ["version-mismatch"], ["device-mismatch"]


def rules(findings):
    return [finding.rule for finding in findings]


def built_by(version, **plan):
    return manifest(plan={"tensorrt": version, **plan}, ran_on={"tensorrt": version})


@pytest.mark.parametrize(
    ("built", "compatible", "here", "expected"),
    [
        ("10.3.0.26", False, "10.3.0", []),
        ("10.3.0.26", False, "10.3.0.30", VERSION),
        ("10.3.0.26", False, "10.8.0.43", VERSION),
        ("10.3.0.26", True, "10.16.1.11", []),
        ("10.3.0.26", True, "11.1.0.1", []),
        ("10.3.0.26", True, "10.0.1.6", VERSION),
        ("10.3.0.26", True, "12.0.0.1", VERSION),
        ("8.6.1.6", True, "10.3.0.26", []),
        ("8.6.1.6", True, "11.0.0.114", VERSION),
    ],
)
def test_versions(built, compatible, here, expected):
    passed = built_by(built, version_compatible=compatible)
    assert rules(machine.judge_version(passed, here, "")) == expected


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ("", ["tensorrt-missing"]),
        ("libnvinfer.so.8=8.6.1 libnvinfer.so.10=10.3.0.26", []),
        ("tensorrt=10.3.0 libnvinfer_lean.so.10=10.8.0.43", []),
        ("tensorrt=10.3.0 libnvinfer.so.10=10.8.0.43", OPEN),
        ("libnvinfer_lean.so.10=10.3.0.26", OPEN),
        ("libnvinfer.so.8=8.6.1", VERSION),
        ("tensorrt_rtx=10.3.0.26", VERSION),
    ],
)
def test_a_machine_with_several_tensorrts(installed, expected):
    found = [InstalledTensorRT(*each.split("=")) for each in installed.split()]
    assert rules(machine.judge_tensorrt(built_by("10.3.0.26"), found)) == expected


@pytest.mark.parametrize(
    ("rtx", "level", "network", "here", "expected"),
    [
        (False, "NONE", "FP32", "9.0", []),
        (False, "NONE", "FP32", "8.9", DEVICE),
        (False, "SAME_COMPUTE_CAPABILITY", "FP32", "12.0", DEVICE),
        (False, "AMPERE_PLUS", "FP32", "12.0", []),
        (False, "AMPERE_PLUS", "FP32", "7.5", DEVICE),
        (False, "AMPERE_PLUS", "FP32", "8.7", OPEN),
        (True, "AMPERE_PLUS", "FP32", "8.6", []),
        (True, "AMPERE_PLUS", "FP8", "8.6", DEVICE),
        (True, "AMPERE_PLUS", "FP32", "7.5", DEVICE),
        (True, "AMPERE_PLUS", "FP32", "10.0", OPEN),
        (True, "unknown", "FP32", "8.6", OPEN),
    ],
)
def test_compute_capabilities(rtx, level, network, here, expected):
    plan = {"rtx": rtx, "hardware_compatibility": level}
    passed = manifest(plan=plan, precisions={"network": network})
    assert rules(machine.judge_device(passed, replace(H200, compute_capability=here))) == expected


@pytest.mark.parametrize(
    ("level", "multiprocessors", "expected"),
    [("NONE", 132, ["device-differs"]), ("NONE", 114, OPEN), ("SAME_COMPUTE_CAPABILITY", 114, [])],
)
def test_another_model_of_gpu(level, multiprocessors, expected):
    other = replace(H200, name="NVIDIA H100", multiprocessors=multiprocessors)
    passed = manifest(plan={"hardware_compatibility": level})
    assert rules(machine.judge_device(passed, other)) == expected


@pytest.mark.parametrize(("rtx", "expected"), [(False, DEVICE), (True, OPEN)])
def test_another_platform(rtx, expected):
    passed = manifest(plan={"rtx": rtx})
    assert rules(machine.judge_platform(passed, "linux-aarch64", "")) == expected
