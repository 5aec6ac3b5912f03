"""Telling what a file is from its first bytes."""

import random

import pytest
from support import zoo
from support.plans import plan_bytes, public, with_prefix

from pytest_trt.files.headers import read_header

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"
PUBLIC_PLANS = {
    "trt5-triton-addsub.plan": None,
    "trt7.0-cookbook-int8.trt": "7.0.0.11",
    "trt8.0-triton-control-int32.plan": "8.0.1.6",
    "trt8.2-triton-reshape.plan": "8.2.3.0",
    "trt8.6.1.6-hwcompat-a100.plan": "8.6.1.6",
    "trt10.0.1.6-hwcompat-a40.plan": "10.0.1.6",
    "trt10.0.1.6-plugin-addscalar.plan": "10.0.1.6",
    "trt10.5.0.18-mnist.engine": "10.5.0.18",
    "trt11.0.0.114-hwcompat-rtx5090.plan": "11.0.0.114",
}


@pytest.fixture
def inspect(pytester, command):
    def run(data):
        (pytester.path / "m.engine").write_bytes(data)
        return command("inspect", "m.engine", "--header-only")

    return run


@pytest.mark.parametrize(("name", "version"), PUBLIC_PLANS.items())
def test_every_generation_of_plan(inspect, name, version):
    data = public(f"engines/{name}").read_bytes()
    for variant, rules in ((data, []), (with_prefix(data), ["file-has-prefix"])):
        verdict = inspect(variant)
        assert (verdict.status, verdict.rules()) == (0, rules)
        assert (verdict.data["file"]["kind"], verdict.data["file"]["tensorrt"]) == (
            "engine",
            version,
        )
    # TensorRT 5 has no magic: only its size marks it as a plan.
    assert inspect(data[:-1]).errors == ["file-truncated" if version else "file-not-a-plan"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("timing-caches/ser239-openrlhf.cache", "timing-cache"),
        ("timing-caches/ser243-trt11.2-gb300-bark.cache", "timing-cache"),
        ("calibration-caches/trt8204-int8.cache", "calibration-cache"),
        ("calibration-caches/tao-frcnn-cal.bin", "calibration-cache"),
    ],
)
def test_caches_are_not_plans(inspect, name, kind):
    verdict = inspect(public(name).read_bytes())
    assert (verdict.data["file"]["kind"], verdict.errors) == (kind, ["file-not-a-plan"])


@pytest.mark.parametrize(
    ("data", "kind", "rule"),
    [
        (b"", "empty", "file-empty"),
        (LFS, "lfs-pointer", "file-lfs-pointer"),
        (b"\xef\xbb\xbf" + LFS.replace(b"\n", b"\r\n"), "lfs-pointer", "file-lfs-pointer"),
        (b"TRT-100300-MinMaxCalibration\r\nx: 3c01\r\n", "calibration-cache", "file-not-a-plan"),
        (b"ptrt" + bytes(20) + b"\x18\x80\x01\x00" + bytes(40), "timing-cache", "file-not-a-plan"),
        (b"PK\x03\x04" + bytes(80), "unknown", "file-not-a-plan"),
        (bytes(200), "unknown", "file-not-a-plan"),
        (plan_bytes()[:10], "engine", "file-truncated"),
        (plan_bytes()[:-1], "engine", "file-truncated"),
        (with_prefix(plan_bytes())[:20], "engine", "file-truncated"),
        (with_prefix(plan_bytes())[:-1], "engine", "file-truncated"),
        (plan_bytes() + b"\n", "engine", "file-padded"),
    ],
)
def test_what_is_no_usable_plan(inspect, data, kind, rule):
    verdict = inspect(data)
    assert (verdict.status, verdict.data["file"]["kind"], verdict.errors) == (1, kind, [rule])


@pytest.mark.builder
def test_a_plan_that_was_just_built(tmp_path):
    facts = read_header(zoo.relu().build(tmp_path / "m.engine"))
    assert (facts.kind, facts.declared_size) == ("engine", facts.size)


def test_no_header_makes_the_reader_raise(tmp_path):
    seeded, path = random.Random(0), tmp_path / "m"
    starts = (plan_bytes(), with_prefix(plan_bytes()), b"ptrt" + bytes(80), LFS)
    for _ in range(500):
        data = bytearray(seeded.choice(starts))
        for _ in range(3):
            data[seeded.randrange(64)] = seeded.randrange(256)
        size = path.write_bytes(data[: seeded.randrange(len(data))])
        assert read_header(path).size == size
