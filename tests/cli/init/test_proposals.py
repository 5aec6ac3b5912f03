"""The `command` that `init` proposes for each build."""

from pathlib import Path

import pytest
from support import zoo

from pytest_trt.settings.project import load_project

UPDATE = "pytest --trt --trt-only --trt-gpu=optional --trt-update"
LINE = "trtexec --onnx=det.onnx --saveEngine=det.engine --fp16"
POLYGRAPHY = "polygraphy convert det.onnx --fp16 -o out/det.plan"
LIBRARY = """
import tensorrt as trt

LOGGER = trt.Logger()

def build(onnx, plan, half=False):
    builder = trt.Builder(LOGGER)
"""
MAIN = """
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-w", "--weights", required=True)
    parser.add_argument("--out", default="out/det.engine")
    build(**vars(parser.parse_args()))
"""
PROGRAM = LIBRARY + MAIN


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.fixture
def propose(pytester, command):
    def run(files):
        write(files)
        proposed = command("init", "--dry-run").data["proposed"]
        return [(keys["command"], keys["engine"]) for keys in proposed.values()]

    return run


@pytest.mark.parametrize(
    ("files", "line", "engine"),
    [
        ({"tools/b.py": PROGRAM}, "python tools/b.py --weights WEIGHTS", "out/det.engine"),
        ({"b.py": LIBRARY + 'build("a.onnx", OUT / "a.plan")'}, "python b.py", "PATH/TO/a.plan"),
        ({"b.py": LIBRARY + 'build(name, f"{name}.plan")'}, "python b.py", "PATH/TO/ENGINE"),
        ({"b.py": "from polygraphy.backend.trt import *\n"
                  "save_engine(engine_from_network(network), 'a.plan')"}, "python b.py", "a.plan"),
        ({"b.py": f"import os\nos.system('{LINE}')"}, "python b.py", "det.engine"),
        ({"b.py": "YOLO('a.pt').export(format='engine')"}, "python b.py", "PATH/TO/ENGINE"),
        ({"lib/core.py": LIBRARY, "export.py": "from lib import build\n" + MAIN},
         "python export.py --weights WEIGHTS", "out/det.engine"),
        ({"src/lib/core.py": LIBRARY},
         "python -c 'from lib.core import build; build(ONNX, PLAN)'", "PATH/TO/ENGINE"),
        ({"b.py": PROGRAM, "README.md": "```\npython b.py -w a.pt\npython b.py -w a.pt --trt\n```"},
         "python b.py -w a.pt --trt", "out/det.engine"),
        ({"app/t/b.py": PROGRAM, "app/README.md": "Run `python -m t.b --out=path/to/a.plan`."},
         "cd app && python -m t.b --out=PATH/TO/a.plan", "PATH/TO/a.plan"),
        ({"b.py": PROGRAM, "Makefile": "engine:\n\t$(PYTHON) b.py --out a.plan"},
         "make engine", "a.plan"),
        ({"b.py": PROGRAM, "go.sh": "python3 b.py --out $OUT"}, "bash go.sh", "PATH/TO/ENGINE"),
        ({"my tools/b.sh": f"N=8\r\n{LINE} --shapes=x:$N\r\n"},
         "bash 'my tools/b.sh'", "det.engine"),
        ({"b.sh": POLYGRAPHY}, "bash b.sh", "out/det.plan"),
        ({"b.sh": "trtexec --onnx=$1 --saveEngine=$2"}, "bash b.sh ARGUMENTS", "PATH/TO/ENGINE"),
        ({"app/t/b.sh": "trtexec --onnx=$1 --saveEngine=$2",
          "app/README.md": "    $ ./t/b.sh a.onnx a.plan"},
         "cd app && ./t/b.sh a.onnx a.plan", "app/a.plan"),
        ({"app/Makefile": f"det.engine: det.onnx\n\t{LINE}"},
         "make -C app det.engine --always-make", "app/det.engine"),
        ({"README.md": f"```sh\n{POLYGRAPHY}\n```"}, POLYGRAPHY, "out/det.plan"),
        ({"README.md": f"```\n{LINE}\n```", "README_ja.md": f"`{LINE}`"}, LINE, "det.engine"),
        ({"Dockerfile": f"RUN cd /app && {LINE}"}, LINE, "det.engine"),
    ],
)  # fmt: skip
def test_one_build_gives_one_command(propose, files, line, engine):
    assert propose(files) == [(line, engine)]


def test_what_builds_no_engine(propose):
    files = {
        "infer.py": 'import tensorrt as trt\n"""trt.Builder(x)"""\ntrt.Runtime(x).load("a.plan")',
        "meta.py": "import tensorrt, flatbuffers\nflatbuffers.Builder(0)",
        "old.py": "import tensorrt as trt\nprint trt.Builder(x)",
        "tests/test_build.py": PROGRAM,
        "bench.sh": "trtexec --loadEngine=$1\npolygraphy convert a.pb -o a.onnx",
        "README.md": "Install `trtexec`. It's in `/usr/src/tensorrt/bin`.",
    }
    zoo.HEALTHY["static"].save(Path("m.onnx"))
    assert propose(files) == []


def test_each_engine_of_a_script_is_a_model_with_the_same_command(propose):
    lines = "\n".join(LINE.replace("det", name) for name in "ab")
    assert propose({"b.sh": lines}) == [("bash b.sh", "a.engine"), ("bash b.sh", "b.engine")]


@pytest.mark.parametrize(
    "text", [f"{LINE} $FLAGS", f"{LINE}\n{LINE} --int8", f'eval "{LINE}"', POLYGRAPHY]
)
def test_a_model_that_script_cannot_follow_is_not_built_with_other_flags(pytester, command, text):
    zoo.HEALTHY["static"].save(Path("det.onnx"))
    write({"b.sh": text, "serving/det/config.pbtxt": 'platform: "tensorrt_plan"'})
    data = command("init").data
    assert data["models"] == {}
    assert data["written"] == []
    assert list(data["proposed"]) == ["det"]
    assert data["proposed"]["det"]["triton"] == "serving/det/config.pbtxt"


def test_a_readme_is_the_script_only_if_no_script_builds_the_model(pytester, command):
    zoo.HEALTHY["static"].save(Path("det.onnx"))
    write({"README.md": f"```\n{LINE}\n```", "README.de.md": f"`{LINE} --int8`"})
    assert command("init", "--dry-run").data["models"]["det"]["script"] == "README.md"
    write({"tools/b.sh": f"{LINE} --best"})
    models = command("init", "--dry-run").data["models"]
    assert models == {"det": {"onnx": "det.onnx", "script": "tools/b.sh"}}


@pytest.mark.parametrize("file", ["pytest-trt.toml", "pyproject.toml"])
def test_proposals_can_be_pasted_and_nothing_is_run(pytester, command, file):
    ran = "open('ran', 'w')\n"
    write({"b.py": ran + PROGRAM, 'a "b".sh': f"touch ran\n{LINE.replace('det', 'x')} $F"})
    write({file: "[tool.pytest-trt]\n"} if file == "pyproject.toml" else {})
    verdict = command("init", text=True)
    assert verdict.status == 0
    assert UPDATE in verdict.output
    tables = [line for line in verdict.output.split("\n") if " = " in line or "[" in line]
    write({file: "\n".join(tables)})
    assert set(load_project(pytester.path).settings.models) == {"det", "x"}
    data = command("init").data
    assert data["proposed"] == {}
    assert data["written"] == [".github/workflows/pytest-trt.yml"]
    assert f"To run the command of x, det, and take the snapshot: {UPDATE}" in data["next"]
    assert not Path("ran").exists()


def test_a_builder_that_a_model_runs_with_other_arguments_is_not_proposed(pytester, command):
    zoo.HEALTHY["static"].save(Path("net.onnx"))
    table = 'models.mine = { command = "python b.py --out=a.plan", engine = "a.plan" }'
    write({"b.py": f"{PROGRAM}SOURCE = 'net.onnx'", "pytest-trt.toml": table})
    data = command("init", "--dry-run").data
    assert data["proposed"] == {}
    assert data["models"] == {}


def test_a_script_with_a_variable_gets_the_keys_for_its_table(pytester, command):
    zoo.HEALTHY["static"].save(Path("det.onnx"))
    table = 'models.mine = { onnx = "det.onnx", script = "b.sh" }'
    write({"b.sh": f"{LINE} $F", "pytest-trt.toml": table})
    output = command("init", "--dry-run", text=True).output
    assert "[models.mine]  # From b.sh, line 1, which has the variable $F." in output
    assert "You have this table." in output


def test_only_ten_are_printed(pytester, command):
    write({"b.sh": "\n".join(LINE.replace("det", f"m{index}") for index in range(13))})
    assert len(command("init").data["proposed"]) == 13
    output = command("init", text=True).output
    assert output.count("command = ") == 10
    assert "And 3 more" in output
