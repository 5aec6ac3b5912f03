"""A command that a report offers holds none of the user's secrets."""

import shlex

import pytest
from support import zoo

SECRET = "hf_S3cr3tT0k3n"
PASTED = (
    f"HF_TOKEN={SECRET} docker run -e KEY={SECRET} image trtexec {zoo.BATCH} "
    f"--onnx=https://hub.invalid/m.onnx?sig={SECRET} --exportTimes={SECRET} "
    f"&& upload --password {SECRET} # {SECRET}"
)
CONFTEST = "def pytest_addoption(parser): parser.addoption('--hub-token')"


@pytest.mark.parametrize("option", [[f"--hub-token={SECRET}"], ["--hub-token", SECRET]])
def test_the_update_that_is_offered_works_and_leaks_nothing(pytester, gate, in_actions, option):
    pytester.makeconftest(CONFTEST)
    zoo.relu().save(pytester.path / "m.onnx")
    ours = ("--trt-onnx=m.onnx", "--trt-gpu=optional", f"--trt-build={PASTED}")
    reports = ("--trt-report=r.md", "--trt-report=r.html", "--junitxml=r.xml")
    verdict = gate(*ours, *reports, *option)
    written = [path.read_text() for path in (*pytester.path.glob("r.*"), in_actions)]
    assert len(written) == 4
    assert SECRET not in "".join((verdict.output, str(verdict.data), *written))
    _, *offered = shlex.split(verdict.finding("snapshot-missing")["remedy"].split("\n")[1])
    assert gate(*offered).errors == []
    assert gate(*ours).errors == []
