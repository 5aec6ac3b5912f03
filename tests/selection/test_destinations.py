"""A script that saves one model's engine over another's."""

import pytest
from support import zoo

A, B = "trtexec --onnx=a.onnx --saveEngine=", "trtexec --onnx=b.onnx --saveEngine="


@pytest.fixture
def check(pytester, gate):
    def run(script, file="build.sh"):
        for name in "ab":
            zoo.HEALTHY["static"].save(pytester.path / f"{name}.onnx")
        tables = (f'[models.{n}]\nonnx = "{n}.onnx"\nscript = "{file}"\n' for n in "ab")
        (pytester.path / "pytest-trt.toml").write_text("".join(tables))
        (pytester.path / file).write_text(script)
        return gate("--trt", "--trt-gpu=optional", "-k", "a.onnx and build")

    return run


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"{A}out/x.plan\nmkdir -p out\n{B}./out/x.plan", "Line 3 saves b.onnx as the same file"),
        (f'{A}"/r/x/1/model.plan" &\n{B}"/r/x/1/model.plan" &', "Line 2 saves b.onnx"),
        (f"cd /work\n{A}x.plan || true\n{B}x.plan", "Line 3 saves b.onnx"),
        (f"{A}r/b/1/model.plan\n{B}r/a/1/model.plan", "That is the plan of b"),
        (f"{A}b.engine\n{B}c.engine", "That is the plan of b"),
    ],
)
def test_it_is_an_error_at_the_scripts_line(check, script, words):
    verdict = check(script)
    assert verdict.errors == ["engine-overwritten"]
    finding = verdict.finding("engine-overwritten")
    assert words in finding["message"]
    assert finding["file"] == "build.sh"
    assert "a.onnx" in script.split("\n")[finding["line"] - 1]


@pytest.mark.parametrize(
    "script",
    [
        f"{A}r/a/1/model.plan\n{B}r/b/1/model.plan",
        f"(cd a && {A}x.plan)\n(cd b && {B}x.plan)",
        f"{A}x.plan\nupload x.plan\n{B}x.plan",
        f"{A}out/x.plan\nmv out first\n{B}out/x.plan",
        f"if small; then\n{A}x.plan\nelse\n{B}x.plan\nfi",
        f"case $1 in\na) {A}x.plan ;;\nb) {B}x.plan ;;\nesac",
        f"{A}x.plan || {B}x.plan",
        f"{A}/dev/null\n{B}/dev/null",
    ],
)
def test_a_path_that_may_be_two_files_is_no_alarm(check, script):
    assert check(script).status == 0
