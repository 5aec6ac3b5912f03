"""The trtexec line that a model's `script` has for it."""

import shutil
from pathlib import Path

import pytest
from support import zoo

from pytest_trt.facts.base import UsageError
from pytest_trt.selection import scripts
from pytest_trt.trtexec import parse_flags


@pytest.fixture
def read(tmp_path):
    def run(file, text):
        (tmp_path / file).write_bytes(text.encode())
        return scripts.line_for(tmp_path / file, tmp_path / "onnx/m.onnx", "m", tmp_path).options

    return run


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.sh", 'N=8\nF="--fp16 --shapes=x:${N}x3"\ntrtexec --onnx=$D/m.onnx $F --saveEngine=$E'),
        ("a.sh", "N=${N:-8}\n  cd a && trtexec --onnx=m.onnx \\\n --fp16 --shapes=x:${N}x3 >log"),
        ("a.sh", '. ./env\nN=8\ntrtexec --onnx=m.onnx --fp16 --shapes=x:${N}x3 "$@"'),
        ("a.sh", 'A=(\n --onnx=m.onnx  # It.\n --fp16 --shapes=x:8x3\n)\ntrtexec "${A[@]}"'),
        ("a.sh", 'docker run i bash -c "cd a && trtexec --onnx=m.onnx --fp16 --shapes=x:8x3"'),
        ("a.sh", 'main() {\n trtexec --onnx=m.onnx --fp16 --shapes=x:${1:-8}x3 "$@"\n}\nmain "$@"'),
        ("a.sh", 'say() { echo "$@"; }\nsay it\ntrtexec --onnx=m.onnx --fp16 --shapes=x:${1:-8}x3'),
        ("a.sh", "find_trtexec() { which trtexec; }\ntrtexec --onnx=m.onnx --fp16 --shapes=x:8x3"),
        ("a.sh", "trtexec --onnx=m.onnx --fp16 --shapes=x:8x3 \\\n # --int8 \\\n # --best\n"),
        ("Dockerfile", "RUN trtexec --onnx=m.onnx --fp16 \\ \n  --shapes=x:8x3"),
        ("Makefile", "m.plan: m.onnx\n\ttrtexec --onnx=$< --saveEngine=$@ --fp16 --shapes=x:8x3"),
        ("Dockerfile", "RUN trtexec --onnx=m.onnx --fp16 \\\n  # Rows.\n  --shapes=x:8x3"),
        ("Dockerfile", 'RUN ["trtexec", "--onnx=m.onnx", "--fp16", "--shapes=x:8x3"]'),
        ("Dockerfile", "ENV A=1 \\\n N=8\nENV W 3\n"
                       "RUN trtexec --onnx=m.onnx --fp16 --shapes=x:${N}x$W"),
        ("a.sh", "# trtexec --onnx=m.onnx\necho trtexec --onnx=m.onnx\n"
                 "docker run --rm image trtexec --onnx=/w/m.onnx --fp16 --shapes=x:8x3"),
        ("a.sh", "trtexec --onnx=old/m.onnx\ntrtexec --onnx=./onnx/m.onnx --fp16 --shapes=x:8x3"),
        ("Makefile", "N ?= 8  # Rows.\nm.plan:\n"
                     "\t@$(TRTEXEC) --onnx=m.onnx --fp16 --shapes=x:$(N)x3"),
        ("Dockerfile", "ARG N=8\nRUN trtexec --onnx=m.onnx --fp16 \\\n --shapes=x:${N}x3 && ls"),
        ("a.bat", "\ufeffset N=8\r\n"
                  "trtexec.EXE --onnx=onnx\\m.onnx ^\r\n --fp16 --shapes=x:%N%x3\r\n"),
    ],
)  # fmt: skip
def test_scripts_as_people_write_them(read, file, text):
    assert read(file, text) == parse_flags("--fp16 --shapes=x:8x3")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("N=8\nif true; then\n  N=4\nfi\ntrtexec --onnx=m.onnx --shapes=x:$N", r"line 5: .* \$N"),
        ("N=8\nfor N in 1 2; do\n trtexec --onnx=m.onnx --shapes=x:$N\ndone", r"variable \$N"),
        ("N=8\nsource site.env\ntrtexec --onnx=m.onnx --shapes=x:$N", r"variable \$N"),
        ("source site.env\ntrtexec --onnx=m.onnx --shapes=x:${N:-8}", r"variable \${N:-8}"),
        ("A=(--fp16)\nA+=(--int8)\ntrtexec --onnx=m.onnx ${A[@]}", r"variable \${A"),
        (
            "if big; then\n  N=16\nfi\ntrtexec --onnx=m.onnx --shapes=x:${N:-8}",
            r"variable \${N:-8}",
        ),
        ("N=$1\ntrtexec --onnx=m.onnx --shapes=x:$N", r"variable \$1"),
        ("b() {\n trtexec --onnx=m.onnx --shapes=x:${1:-8}\n}\nb 4", r"variable \${1}"),
        ("function b {\n n=${1:-8}\n trtexec --onnx=m.onnx --shapes=x:$n\n}\nb 4", r"\${1}"),
        ('b() { trtexec --onnx=m.onnx "$@"; }\nif true; then b --fp16; fi', r"variable \$@"),
        ("\ntrtexec --onnx=m.onnx \\\n # --fp16 \\\n --shapes=x:8", "line 3: a comment"),
        ("trtexec --onnx=m.onnx \\ \n --shapes=x:8", "line 1: a comment, or a space"),
        ("trtexec --onnx=m.onnx\ntrtexec --onnx=m.onnx --fp16", "lines 1 and 2 differ"),
        ('run_trtexec() { trtexec --fp16 "$@"; }\nrun_trtexec --onnx=m.onnx', "line 1: a function"),
        ("\nalias trtexec='trtexec --fp16'\ntrtexec --onnx=m.onnx", "line 2: a function or an"),
        ("trtexec --onnx=other.onnx", "no trtexec line has that --onnx"),
        pytest.param(" " * (2 << 20), "the limit", id="huge"),
    ],
)
def test_what_only_running_it_would_tell(read, text, words):
    with pytest.raises(UsageError, match=words):
        read("a.sh", text)


@pytest.mark.parametrize(
    "text",
    [
        "N = 8\nN ?= 16\nRULE",
        "N = 16\nRULE\nN = 8",
        "ifeq ($(GPU),)\nN = 8\nelse\nN = 16\nendif\nRULE",
        "N = 8\n-include site.mk\nRULE",
        "include site.mk\nN ?= 8\nRULE",
    ],
)
def test_what_only_make_would_tell(read, text):
    with pytest.raises(UsageError, match=r"variable \$\(N\)"):
        read("Makefile", text.replace("RULE", "all:\n\ttrtexec --onnx=m.onnx --shapes=x:$(N)"))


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
