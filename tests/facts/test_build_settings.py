"""The builder's settings follow from what the flags mean, and not from their text."""

import pytest

from pytest_trt.facts.build_settings import settings_of
from pytest_trt.trtexec import parse_flags


def stored(flags):
    return list(settings_of(parse_flags(flags)).items())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("--fp16 --refit --workspace=64", "--memPoolSize=workspace:65536K --refit --fp16"),
        ("--best", "--int8 --bf16 --fp16"),
        ("--vc --weightless", "--stripWeights --versionCompatible"),
        ("--useDLACore=0", "--useDLACore=0 --fp16 --directIO --precisionConstraints=prefer"),
        ("--layerPrecisions=a:fp32,b*:fp32,c*:fp32", "--layerPrecisions=c*:FP32,b*:fp32,'a':fp32"),
        ("--int8 --calib=a/one.cache", "--int8 --calib=two.cache --calibProfile=0"),
        ("", "--builderOptimizationLevel=3 --hardwareCompatibilityLevel=none --avgTiming=8"),
        ("", "trtexec --onnx=m.onnx --saveEngine=m.plan --verbose --timingCacheFile=t"),
    ],
)
def test_the_same_build_has_the_same_settings(one, other):
    assert stored(one) == stored(other)


def test_the_first_wildcard_that_fits_decides_so_their_order_counts():
    assert stored("--layerPrecisions=a*:fp32,*:fp16") != stored("--layerPrecisions=*:fp16,a*:fp32")


def test_no_path_and_no_credential_is_stored():
    flags = (
        "--calib=/p/c --setPluginsToSerialize=/p/a.so '--remoteAutoTuningConfig=ssh://u:a b@h?k'"
    )
    assert dict(stored(flags)) == {
        "remote_auto_tuning_config": "ssh://***@h?***",
        "plugins_to_serialize": ("a.so",),
        "int8_scales": "CALIBRATION_CACHE",
    }
