import pytest
from support.commands import TRTEXEC, record, tensors
from support.machine import needs_rtx


@needs_rtx
def test_with_no_shapes_a_dynamic_axis_is_1_as_in_trtexec(team):
    team.configure("trtexec --onnx=m.onnx --saveEngine=m.engine")
    assert tensors(team.update(), "shape")["x"] == [1, 4]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"{TRTEXEC} --fp61", "--fp61 is not a flag of trtexec"),
        (TRTEXEC.replace("m.onnx", "n.onnx"), "There is no file"),
        (TRTEXEC.replace("m.engine", "absent/m.engine"), "No such file or directory"),
    ],
)
def test_what_trtexec_would_refuse_fails(team, line, said):
    team.configure(line)
    assert said in team.run().finding("command-failed")["log"][0]


def test_a_flag_that_only_the_real_one_knows_needs_a_gpu(team):
    team.configure(f"{TRTEXEC} --layerDeviceTypes=a:GPU")
    assert team.run().gaps["m.engine::build"].endswith("nothing stands in for --layerDeviceTypes")


class TestWithARealOne:
    @pytest.fixture(autouse=True)
    def _installed(self, team):
        team.write("sdk/trtexec", '#!/bin/sh\necho "$@" > m.engine\nexit ${STATUS:-0}\n')
        (team.path / "sdk/trtexec").chmod(0o755)

    @pytest.mark.parametrize("status", [0, 1])
    def test_it_gets_the_arguments_and_gives_its_status(self, team, status):
        run, build = record(team, f"export PATH=$PWD/sdk:$PATH STATUS={status}; {TRTEXEC} --fp16")
        assert run.status == status
        assert (team.path / "m.engine").read_text() == f"{TRTEXEC.partition(' ')[2]} --fp16\n"
        assert build.settings == {"flags": ("+FP16",)}
        assert build.onnx == str(team.path / "m.onnx")

    def test_a_flag_that_we_do_not_know_leaves_the_settings_unknown(self, team):
        run, build = record(team, f"PATH=$PWD/sdk:$PATH; {TRTEXEC} --newest")
        assert run.status == 0
        assert build.settings is None
        assert build.unread.startswith("--newest is not a flag")


@pytest.mark.parametrize(("target", "version"), [("8.6", "v8601"), ("10.3", "v100300")])
def test_it_tells_the_targets_version(team, target, version):
    team.configure("trtexec --help | head -1; false", f'target.tensorrt = "{target}"')
    assert team.run().finding("command-failed")["log"][0].endswith(f"[TensorRT {version}]")
