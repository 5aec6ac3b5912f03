"""The trtexec line that a model's `script` has for it."""

import shutil
from pathlib import Path

import msgspec
import pytest
from support import zoo

from pytest_trt.facts.base import UsageError
from pytest_trt.selection import scripts
from pytest_trt.trtexec import parse_flags

FLAGS = "--fp16 --shapes=x:8x3"
LINE = f"trtexec --onnx=onnx/m.onnx --saveEngine=m.engine {FLAGS}"


@pytest.fixture
def read(tmp_path):
    def run(file, text):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(text.encode())
        return scripts.line_for(tmp_path / file, tmp_path / "onnx/m.onnx", "m", tmp_path).options

    return run


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.sh", "  cd $D && trtexec --onnx=m.onnx \\\n --fp16 --shapes=x:8x3 >$LOG"),
        ("a.sh", f'docker run -v $PWD:/w i bash -c "cd a && {LINE}"'),
        ("a.sh", f"find_trtexec() {{ which trtexec; }}\n{LINE}"),
        ("a.sh", f"{LINE} \\\n # --int8 \\\n # --best\n"),
        ("a.sh", f"echo Building && (cd a && {LINE})"),
        ("a.sh", "# trtexec --onnx=m.onnx\necho trtexec --onnx=m.onnx\n"
                 f"docker run --rm image trtexec --onnx=/w/m.onnx {FLAGS}"),
        ("Dockerfile", "RUN trtexec --onnx=m.onnx --fp16 \\ \n  --shapes=x:8x3"),
        ("Dockerfile", "RUN trtexec --onnx=m.onnx --fp16 \\\n  # Rows.\n  --shapes=x:8x3"),
        ("Dockerfile", 'RUN ["trtexec", "--onnx=m.onnx", "--fp16", "--shapes=x:8x3"]'),
        ("Makefile", f"N ?= 8\nm.plan:\n\t-@{LINE}"),
        ("a.bat", "\ufefftrtexec.EXE --onnx=onnx\\m.onnx ^\r\n --fp16 --shapes=x:8x3\r\n"),
        ("README.md", f"It's `trtexec`'s job:\n\n```\n$ {LINE}\n```\nThat's all."),
        ("README.md", "1. Build:\r\n   ```sh\r\n   trtexec --onnx=m.onnx \\\r\n"
                      f"     {FLAGS}\r\n   ```\r\n- Done"),
        ("README.md", f"Run `{LINE}`, and wait.\n<!--\ntrtexec --onnx=m.onnx\n-->"),
        ("README.rst", f"Build it::\n\n    {LINE}\n"),
    ],
)  # fmt: skip
def test_literal_lines_as_people_write_them(read, file, text):
    assert read(file, text) == parse_flags(FLAGS)


@pytest.mark.parametrize(
    "other",
    [
        LINE,
        "trtexec --onnx=old/m.onnx",
        "trtexec --onnx=/app/old/m.onnx",
        "trtexec --onnx=$D/other.onnx --shapes=x:$N",
        "trtexec --onnx=${NAME}_seg.onnx",
        "trtexec --loadEngine=$ENGINE",
        pytest.param("A" * 900_000, id="data"),
        "command -v trtexec $QUIET || ln -s /usr/src/tensorrt/bin/trtexec $BIN",
        'if true; then echo "trtexec --onnx=$M"; fi',
        'die "trtexec has failed for $NAME"',
        "$PYTHON export.py --onnx=onnx/m.onnx",
        "polygraphy convert raw.onnx -o onnx/m.onnx",
        "polygraphy run onnx/m.onnx --trt --onnxrt",
    ],
)
def test_a_line_that_builds_no_other_engine_of_the_model(read, other):
    assert read("a.sh", f"{other}\n{LINE}") == parse_flags(FLAGS)


@pytest.mark.parametrize(
    ("file", "text", "variable"),
    [
        ("a.sh", "N=8\ntrtexec --onnx=m.onnx --shapes=x:${N}x3", "${N}"),
        ("a.sh", "if big; then\n F=--fp16\nfi\ntrtexec --onnx=m.onnx $F", "$F"),
        ("a.sh", "trtexec --onnx=m.onnx --shapes=x:${N:-8}", "${N:-8}"),
        ("a.sh", 'trtexec --onnx=m.onnx "$@"', "$@"),
        ("a.sh", "trtexec --onnx=m.onnx --saveEngine=$E", "$E"),
        ("a.sh", "trtexec --onnx=$D/m.onnx", "$D"),
        ("a.sh", "trtexec --onnx=$1", "$1"),
        ("a.sh", "$TRTEXEC --onnx=m.onnx", "$TRTEXEC"),
        ("a.sh", "$BUILD --onnx=m.onnx", "$BUILD"),
        ("a.sh", "trtexec --onnx=m.onnx --device=`gpu` --fp16", "`gpu`"),
        ("a.sh", 'A=(\n --onnx=m.onnx  # It.\n --fp16\n)\ntrtexec "${A[@]}"', "${A[@]}"),
        ("a.sh", "ls | xargs -I{} trtexec --onnx={}", "{}"),
        ("Makefile", "m.plan: m.onnx\n\ttrtexec --onnx=$< --saveEngine=$@", "$<"),
        ("Dockerfile", "ARG N=8\nRUN trtexec --onnx=m.onnx --shapes=x:$N", "$N"),
        ("a.bat", "set N=8\ntrtexec --onnx=m.onnx --shapes=x:%N%", "%N%"),
    ],
)
def test_a_variable_in_the_models_line(read, file, text, variable):
    with pytest.raises(UsageError) as raised:
        read(file, text)
    assert f"line {len(text.splitlines())}, has the variable {variable}.\n" in str(raised.value)


@pytest.mark.parametrize(
    ("live", "words"),
    [
        ("trtexec --onnx=onnx/m.onnx --saveEngine=new.engine", "in lines 2, 4"),
        ("cd onnx && trtexec --onnx=m.onnx", "in lines 2, 4"),
        ("trtexec --onnx=../m.onnx", "in lines 2, 4"),
        ("docker run i trtexec --onnx=/w/m.onnx", "in lines 2, 4"),
        ("trtexec --onnx=$MODEL", "line 4, has the variable .* as line 2 does"),
        ("trtexec --onnx=$D/m.onnx", "line 4, has the variable"),
        ("trtexec --onnx=onnx/$NAME.onnx", "line 4, has the variable"),
        ("trtexec --onnx=onnx/*.onnx", "line 4, has a wildcard"),
        ("trtexec $ARGUMENTS", "line 4, has the variable"),
        ('eval "trtexec --onnx=m.onnx"', "line 4, has trtexec in a string"),
        ('bash -c "trtexec --onnx=m.onnx\n"', "line 4, has trtexec in a string"),
        ("polygraphy convert onnx/m.onnx -o m.engine", "line 4, builds with Polygraphy"),
        ("python b.py --onnx=m.onnx --saveEngine=m.engine", "line 4, does not call trtexec"),
    ],
)
def test_a_dead_line_is_not_taken_for_the_live_one(read, live, words):
    with pytest.raises(UsageError, match=words):
        read("a.sh", f"if false; then\n{LINE}\nfi\n{live}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\ntrtexec --onnx=m.onnx \\\n # --fp16 \\\n --shapes=x:8", "line 3: a comment"),
        ("trtexec --onnx=m.onnx \\ \n --shapes=x:8", "line 1: a comment, or a space"),
        ('run_trtexec() { trtexec --fp16 "$@"; }\nrun_trtexec --onnx=m.onnx', "1, has a function"),
        ("\nalias trtexec='trtexec --fp16'\ntrtexec --onnx=m.onnx", "line 2, has a function or"),
        ('RUN="trtexec --onnx=m.onnx"\n$RUN --fp16', "line 1, has trtexec in a string"),
        ("trtexec --onnx=other.onnx", "no trtexec line whose --onnx is m.onnx"),
        pytest.param(" " * (2 << 20), "the limit", id="huge"),
        pytest.param(f"{LINE} {'x' * 70_000}", "line 1, is over 65,536 characters", id="long"),
    ],
)
def test_what_only_running_it_would_tell(read, text, words):
    with pytest.raises(UsageError, match=words):
        read("a.sh", text)


@pytest.mark.parametrize(
    ("file", "text", "command", "engine"),
    [
        ("my tools/a.sh", f"{LINE} $F", "bash 'my tools/a.sh'", "m.engine"),
        ("a.sh", f"{LINE}\ntrtexec --onnx=m.onnx", "bash a.sh", "m.engine"),
        ("a.sh", f"cd $D\n{LINE} $F", "bash a.sh", "PATH/TO/m.engine"),
        ("a.sh", "trtexec --onnx=$1 --saveEngine=$1.trt",
         "bash a.sh ARGUMENTS", "PATH/TO/ENGINE.trt"),
        ("a.sh", f"b() {{\n {LINE} $1\n}}\nb --best", "bash a.sh", "m.engine"),
        ("build", f"#!/bin/sh\n{LINE} $F", "bash build", "m.engine"),
        ("Makefile", f"all: x\nengine: x\n\t{LINE} $(F)", "make engine", "m.engine"),
        ("t/a.mk", "m.plan: m.onnx\n\ttrtexec --onnx=$< --saveEngine=$@",
         "make -C t -f a.mk m.plan --always-make", "t/m.plan"),
        ("Dockerfile", f"RUN TOKEN=secret {LINE} $F", f'{LINE} "$F"', "m.engine"),
    ],
)  # fmt: skip
def test_the_error_shows_the_keys_to_write(read, file, text, command, engine):
    with pytest.raises(UsageError) as raised:
        read(file, text)
    keys = "\n".join(line for line in str(raised.value).split("\n") if line.startswith("  "))
    assert msgspec.toml.decode(keys) == {"command": command, "engine": engine}


def test_a_second_line_is_allowed_once_it_is_another_models(read, tmp_path):
    text = f"{LINE}\ntrtexec --onnx=onnx/m.onnx --saveEngine=small.engine"
    table = 'models.small = {{ onnx = "onnx/m.onnx", script = "{}" }}'
    (tmp_path / "pytest-trt.toml").write_text(table.format("b.sh"))
    with pytest.raises(UsageError, match="in several ways"):
        read("a.sh", text)
    assert read("b.sh", text) == parse_flags(FLAGS)


@pytest.mark.parametrize("written", ["models/v2/m.onnx", "/app/models/v2/m.onnx"])
def test_a_script_that_builds_another_file_of_that_name(pytester, gate, written):
    zoo.relu().save(ours := Path("models/m.onnx"))
    Path("b.sh").write_text(f"trtexec --onnx={written} {zoo.BATCH}")
    Path("pytest-trt.toml").write_text('models.m = { onnx = "models/m.onnx", script = "b.sh" }')
    assert gate("--trt", "-k", "file and not run").status == 0
    shutil.copy(ours, pytester.mkdir("models/v2"))
    assert gate("--trt", "-k", "file and not run").status == 0
    Path("models/v2/m.onnx").write_bytes(b"retrained")
    verdict = gate("--trt", "-k", "file and not run")
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert "builds models/v2/m.onnx, and the model's `onnx` is models/m.onnx" in verdict.output
    shutil.copy(ours, pytester.mkdir("elsewhere"))
    assert gate("--trt-onnx=elsewhere/m.onnx", "-k", "file and not run").status == 0
