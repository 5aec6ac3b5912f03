"""The files and variables that put the recorder in front of TensorRT, for one run of a command."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from pytest_trt.catalog.api import names_in
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.recorder import inside
from pytest_trt.recorder.inside.journal import Journal
from pytest_trt.recorder.inside.startup import TRTEXEC_PATHS

PACKAGE = "_pytest_trt_recorder"
RECORDING = "PYTEST_TRT_RECORDING"  # Set inside a command.
_COPIERS = ("cp", "mv", "install", "rsync", "rm")  # With no GPU, these could cost an engine.
_COPIER = """\
#!/bin/sh
case "$*" in *.engine*|*.plan*|*.trt*) ;; *) test -s {notes} ;; esac && {{
  {tools} protect "$@" || exit
}}
exec {real} "$@"
"""
_OF_PYTEST = ("PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTEST_XDIST_")

# Scripts often set PATH and PYTHONPATH, so the trap runs before each of their commands. Functions
# catch `PYTHONPATH=src python`. They are defined late, since `command -v` gives no path for them.
# The trap's last argument keeps the script's own $_.
_BASH = """\
_pytest_trt_python() {{ PYTHONPATH={site}${{PYTHONPATH:+:$PYTHONPATH}} command "$@"; }}
_pytest_trt_note() {{ printf '%s\\0' "$@" >>{scripts}; }}
[[ -z ${{MAKELEVEL-}} ]] || _pytest_trt_note "$PWD"/{{Makefile,makefile,GNUmakefile,*.mk}}
_pytest_trt_stay_in_front() {{
  if [[ ${{BASH_SOURCE[1]-}} != "${{_pytest_trt_script-}}" ]]; then
    _pytest_trt_script=${{BASH_SOURCE[1]-}}
    _pytest_trt_note "$_pytest_trt_script" "$PWD/$_pytest_trt_script"
  fi
  [[ ${{PATH-}} == {bin}:* ]] || PATH={bin}:${{PATH-}}
  [[ ${{PYTHONPATH-}} == {site}* ]] || export PYTHONPATH={site}${{PYTHONPATH:+:$PYTHONPATH}}
  [[ $1 == *PYTHONPATH=* ]] || return 0
  python() {{ _pytest_trt_python python "$@"; }}
  python3() {{ _pytest_trt_python python3 "$@"; }}
  polygraphy() {{ _pytest_trt_python polygraphy "$@"; }}
}}
set -o functrace
trap '{{ _pytest_trt_stay_in_front "$BASH_COMMAND" "$_"; }} 2>/dev/null' DEBUG
"""


def prepare(
    folder: Path, stands_in_for: str | None, backups: Path, python: Interpreter, *, restores: bool
) -> Journal:
    """Fill an empty folder. `stands_in_for` is the version of TensorRT, if there is no GPU."""
    setup = {
        "stands_in_for": stands_in_for,
        "backups": str(backups),
        "restores": restores,
        "python": python.executable,
        "programs": python.programs,
    }
    paths = [os.path.abspath(path) for path in python.path]
    tools = shlex.join([python.executable, "-I", f"{folder}/tools.py"])
    files = {
        "setup.json": json.dumps(setup),
        "notes": "",
        "output": "",
        "scripts": "",
        "tools.py": f"import sys\nsys.path[:] = {paths!r}\n"
        f"from pytest_trt.recorder.tools import main\nsys.exit(main({str(folder)!r}))\n",
        "site/sitecustomize.py": f"from {PACKAGE}.startup import start\n"
        f"start({str(folder)!r}, {bool(stands_in_for)})\n",
        "bin/trtexec": f'#!/bin/sh\nexec {tools} trtexec "$@"\n',
        "bash": _bash(folder, python.variables.get("BASH_ENV")),
    }
    for name in ("python", "python3") if python.programs else ():  # Its folder may lack these.
        files[f"bin/{name}"] = f'#!/bin/sh\nexec {shlex.quote(python.executable)} "$@"\n'
    if stands_in_for:
        files["names.json"] = json.dumps(names_in(stands_in_for))
        files["site/tensorrt/__init__.py"] = ""  # `startup` fills it.
        files[f"site/tensorrt-{stands_in_for}.dist-info/METADATA"] = (
            f"Metadata-Version: 2.1\nName: tensorrt\nVersion: {stands_in_for}\n"
        )
        for real in filter(None, map(shutil.which, _COPIERS)):
            quoted = {"notes": shlex.quote(f"{folder}/notes"), "real": shlex.quote(real)}
            files[f"bin/{Path(real).name}"] = _COPIER.format(tools=tools, **quoted)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o700)
    (folder / "site" / PACKAGE).symlink_to(Path(inside.__file__).parent)
    return Journal(folder)


def _bash(folder: Path, own: str | None) -> str:
    programs, site = shlex.quote(f"{folder}/bin"), shlex.quote(f"{folder}/site")
    theirs = f". {shlex.quote(own)}\n" if own else ""
    by_path = (
        f"[[ -o posix ]] || eval '{path}() {{ trtexec --pytest-trt-real={path} \"$@\"; }}'\n"
        for path in TRTEXEC_PATHS
    )
    hooks = _BASH.format(bin=programs, site=site, scripts=shlex.quote(f"{folder}/scripts"))
    return "".join((theirs, *by_path, hooks))


def environment(folder: Path, python: Interpreter) -> dict[str, str]:
    given = {n: value for n, value in python.variables.items() if not n.startswith(_OF_PYTEST)}
    path, beside = os.get_exec_path(given), str(Path(python.executable).parent)
    # So `python` is pytest's own, also if its environment has not been activated.
    programs = [f"{folder}/bin", *([] if beside in path else [beside]), *path]
    return given | {
        "PATH": os.pathsep.join(programs),
        "PYTHONPATH": os.pathsep.join(filter(None, (f"{folder}/site", given.get("PYTHONPATH")))),
        "PYTHONUNBUFFERED": "1",
        "BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", f"{folder}/bash"),  # Bash expands it.
        # A Makefile's own choice of a shell comes later, and wins.
        "GNUMAKEFLAGS": f"{given.get('GNUMAKEFLAGS', '')} --eval=SHELL=bash",
        RECORDING: "1",
    }
