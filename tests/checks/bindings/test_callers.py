"""The `callers` check, with no GPU."""

import pytest
from support.branch import waiver
from support.replay import stand_in
from support.zoo import Spec

from pytest_trt.checks.bindings import callers

RUN = ("--trt", "--trt-gpu=optional", "-k", "contract or callers")
CODE = b'\xef\xbb\xbf// caf\xe9\r\nint main() {\r\n  bind("y");\r\n}\r\n'


def places(verdict):
    found = (f for f in verdict.data["findings"] if f["rule"] == "caller-outdated")
    return [(finding["model"], finding["file"], finding["line"]) for finding in found]


def rename(pytester, model):
    path = pytester.path / f"trt-snapshots/{model}.json"
    path.write_text(path.read_text().replace('"y"', '"z"'))


@pytest.fixture
def project(pytester, gate, git):
    """Two engines with the output y, which only their snapshots tell with no GPU."""

    def configure(a='"src"', b="", more=""):
        tables = (
            f'[models.{n}]\nengine = "{n}.engine"\ncallers = [{c}]\n'
            for n, c in (("a", a), ("b", b))
        )
        (pytester.path / "pytest-trt.toml").write_text("".join(tables) + more)

    git("init", "-b", "main")
    pytester.mkdir("src").joinpath("infer.cpp").write_bytes(CODE)
    (pytester.path / "src/infer.o").write_bytes(b'\0"y"')
    for name in "ab":
        stand_in(pytester.path / f"{name}.engine", "relu")
    configure()
    gate(*RUN, "--trt-update", replay=True)
    git.commit()
    return configure


def test_a_rename_fails_until_the_caller_follows(pytester, gate, git):
    def export(output):
        graph = f"(float[2] x) => (float[2] {output}) {{ {output} = Relu(x) }}"
        Spec(graph, opset=17).save(pytester.path / "m.onnx")

    table = '[models.m]\nonnx = "m.onnx"\ntarget.tensorrt = "8.5"\ncallers = ["*.cpp", "*.toml"]\n'
    settings, code = pytester.path / "pytest-trt.toml", pytester.path / "infer.cpp"
    git("init", "-b", "main")
    settings.write_text(table + waiver("tensor-renamed", tensor="y"))
    pytester.makefile(".toml", launch="")
    code.write_bytes(CODE)
    export("y")
    assert gate(*RUN, "--trt-update").errors == []
    settings.write_text(table)
    git.commit()
    export("z")
    for selection in ("contract", "contract or callers"):
        assert places(gate(*RUN, "--trt-update", "-k", selection)) == [("m", "infer.cpp", 3)]
    assert '"y"' in (pytester.path / "trt-snapshots/m.json").read_text()
    settings.write_text(table + waiver("tensor-renamed", tensor="y"))
    verdict = gate(*RUN, "--trt-against=main", "--trt-update")
    assert verdict.errors == ["caller-outdated"]
    assert "infer.cpp, line 3, still has y, and that tensor is now called z." in verdict.output
    code.write_bytes(CODE.replace(b'"y"', b'"z"'))
    assert gate(*RUN, "--trt-against=main", "--trt-update").errors == []
    assert '"z"' in (pytester.path / "trt-snapshots/m.json").read_text()


def test_hidden_files_count_unless_git_ignores_them(pytester, gate, project):
    for name in (".config/a.cpp", ".b.yaml", ".venv/c.py"):
        (path := pytester.path / "src" / name).parent.mkdir(exist_ok=True)
        path.write_text('"y"')
    (pytester.path / ".gitignore").write_text(".venv")
    rename(pytester, "a")
    files = [file for _, file, _ in places(gate(*RUN, "--trt-against=main"))]
    assert sorted(files) == ["src/.b.yaml", "src/.config/a.cpp", "src/infer.cpp"]


def test_a_name_stays_while_another_model_of_the_file_has_it(pytester, gate, project):
    def run(*more):
        return places(gate("--trt-gpu=optional", "--trt-against=main", "-k", "callers", *more))

    rename(pytester, "a")
    assert run("--trt") == [("a", "src/infer.cpp", 3)]
    project(b='"src/*.cpp"')
    assert run("--trt") == []
    assert run("--trt-model=a") == []
    rename(pytester, "b")
    assert [model for model, _, _ in run("--trt")] == ["a", "b"]


@pytest.mark.parametrize(
    ("pattern", "content", "words"),
    [
        ("src/*.cc", None, "'src/*.cc', which matches no text file"),
        ("src/*.o", None, "which matches no text file"),
        ("src", '"y"'.encode("utf-16"), "it is not UTF-8"),
        ("src", b" " * (2 << 20), "it is over 1 MiB"),
    ],
)
def test_what_cannot_be_searched_fails(
    pytester, gate, project, monkeypatch, pattern, content, words
):
    monkeypatch.setattr(callers, "MAX_MIB", 1)
    if content:
        (pytester.path / "src/other.cpp").write_bytes(content)
    project(a=f'"{pattern}"')
    verdict = gate(*RUN, replay=True)
    assert verdict.ids("failed") == ["a.engine::callers"]
    assert words in verdict.output
