"""The `target` check."""

import pytest
from support.machine import needs_rtx

UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.mark.parametrize(
    ("name", "target", "errors"),
    [
        ("relu", 'tensorrt = "1.4", compute-capability = "9.0"', []),
        ("relu", 'tensorrt = "1.40"', ["version-mismatch"]),
        ("relu", 'tensorrt = "10.3"', ["version-mismatch"]),
        ("relu", 'compute-capability = "8.6"', ["target-unverified"]),
        ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "8.6"', []),
        ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "7.5"', ["device-mismatch"]),
        ("trt11.0.0.114-hwcompat-rtx5090", 'compute-capability = "8.7"', ["target-unverified"]),
    ],
)
def test_target(check_engine, name, target, errors):
    verdict = check_engine(name, "--trt-update", settings=f"models.m.target = {{ {target} }}")
    assert verdict.errors == errors
    assert verdict.outcomes["m.engine::target"] == ("failed" if errors else "passed")


def test_a_target_that_is_not_established_never_passes(check_engine):
    settings = 'rules.target-unverified = "info"\nmodels.m.target.compute-capability = "8.6"'
    verdict = check_engine("relu", "--trt-update", settings=settings)
    assert (verdict.data["verdict"], list(verdict.gaps)) == ("incomplete", ["m.engine::target"])


@needs_rtx
@pytest.mark.parametrize(
    ("flags", "target", "errors"),
    [
        ("", 'tensorrt = "10.3"', []),
        ("", 'tensorrt = "1.99"', ["target-unverified"]),
        (
            "--runtimePlatform=WindowsAMD64",
            'tensorrt = "8.5", platform = "linux-x86_64"',
            ["device-mismatch"],
        ),
    ],
)
def test_no_gpu_excuses_only_what_one_would_show(pytester, check_onnx, flags, target, errors):
    (pytester.path / "pytest-trt.toml").write_text(f"models.m.target = {{ {target} }}")
    assert check_onnx(flags, "-k", "target").errors == errors


@pytest.mark.gpu
@pytest.mark.builder
def test_the_target_is_established_by_loading(pytester, gate, real_relu):
    model = gate(*UPDATE).data["models"][0]
    here = model["device"]["compute_capability"], model["file"]["tensorrt"]
    configuration = pytester.path / "pytest-trt.toml"
    configuration.write_text('[models.m.target]\ncompute-capability = "%s"\ntensorrt = "%s"' % here)  # noqa: UP031
    assert gate(*UPDATE).data["verdict"] == "passed"
    configuration.write_text('models.m.target.compute-capability = "7.2"')
    assert gate(*UPDATE).ids("failed") == ["m.engine::target"]
