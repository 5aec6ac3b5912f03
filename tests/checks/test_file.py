"""The `file` check."""

import pytest
from support import plans, zoo
from support.plans import plan_bytes, with_prefix

UPDATE = ("--trt-engine=m.engine", "--trt-update")


def test_onnx_given_as_an_engine_and_the_reverse(pytester, gate):
    zoo.relu().save(pytester.path / "a.engine")
    (pytester.path / "b.onnx").write_bytes(plan_bytes())
    verdict = gate("--trt-engine=a.engine", "--trt-onnx=b.onnx")
    assert verdict.errors == ["file-not-a-plan", "file-not-onnx"]
    assert verdict.ids("failed") == ["a.engine::file", "b.onnx::file"]
    assert "--trt-onnx" in verdict.finding("file-not-a-plan")["remedy"]


def test_a_prefix_is_an_error_in_a_triton_repository(pytester, gate):
    path = pytester.path / "repository/detector/1/model.plan"
    path.parent.mkdir(parents=True)
    path.write_bytes(with_prefix(plan_bytes()))
    assert gate("--trt-engine=repository", "-k", "file and not run").errors == ["file-has-prefix"]


def test_a_broken_link_is_reported_and_not_passed_over(pytester, gate):
    (pytester.path / "m.engine").symlink_to("nowhere")
    assert gate("--trt-engine=.").errors == ["file-unreadable"]


@pytest.mark.gpu
@pytest.mark.builder
def test_a_plan_behind_a_prefix_runs_with_a_warning(gate, real_relu):
    real_relu.write_bytes(plans.with_prefix(real_relu.read_bytes()))
    verdict = gate(*UPDATE)
    assert (verdict.status, verdict.rules()) == (0, ["file-has-prefix"])
