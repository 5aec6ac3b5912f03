"""The ways in which scripts call trtexec and Python."""

import shutil

import pytest
from support.commands import TRTEXEC, tensors
from support.machine import needs_rtx

pytestmark = needs_rtx
BY_PATH = f"/usr/src/tensorrt/bin/{TRTEXEC}"
CALLS = {
    "on PATH, from sh": ("sh build.sh", TRTEXEC),
    "by its path": ("bash build.sh", f"set -euo pipefail\nT={BY_PATH!r}\n$T | tail -1"),
    "after a change of PATH": (
        "bash build.sh",
        f"export PATH=/usr/bin:/bin\nf() {{ {TRTEXEC}; }}; f",
    ),
    "after a test for it": ("bash build.sh", f'test -x "$(command -v trtexec)" && {TRTEXEC}'),
    "from another folder": (
        "bash build.sh",
        f"cd $(mktemp -d)\n{TRTEXEC.replace('=m.', '=$OLDPWD/m.')}",
    ),
    "from Make": ("make -f build.sh", f"all:\n\t{BY_PATH}\n"),
    "from subprocess": ("python build.sh", f"import subprocess; subprocess.run({BY_PATH.split()})"),
    "from its shell": (
        "python build.sh",
        f"import subprocess as s; s.run({BY_PATH!r}, shell=True)",
    ),
    "from os.system": ("python build.sh", f"import os; os.system({BY_PATH!r})"),
    "and then to time it": ("bash -e build.sh", f"{TRTEXEC}\ntrtexec --loadEngine=m.engine"),
    "with its own PYTHONPATH": ("PYTHONPATH=. python build.py", ""),
    "with an exported one": ("bash build.sh", "export PYTHONPATH=.\nenv python build.py"),
    "with an environment of its own": (
        "python build.sh",
        "import subprocess, sys; subprocess.run([sys.executable, 'build.py'], env={})",
    ),
    "with one in Make": ("make -f build.sh", "all:\n\tPYTHONPATH=. python3 build.py\n"),
}


@pytest.mark.parametrize("way", CALLS)
def test_a_build_is_caught(team, way):
    command, script = CALLS[way]
    if command.startswith("make") and not shutil.which("make"):
        pytest.skip("needs make")
    team.write("build.sh", script)
    team.configure(command)
    assert tensors(team.update(), "profiles")["x"][0]["max"] == [8, 4]


def test_the_users_own_hooks_still_run(team, monkeypatch):
    team.write("hooks/sitecustomize.py", "import os; os.environ['FROM_PYTHON'] = 'yes'")
    team.write("hooks/bash", "FROM_BASH=yes")
    monkeypatch.setenv("BASH_ENV", str(team.path / "hooks/bash"))
    asked = "python -c \"import os; print(os.environ['FROM_PYTHON'])\""
    team.configure(f"PYTHONPATH=hooks {asked}; echo $FROM_BASH; false")
    assert team.run().finding("command-failed")["log"] == ["yes", "yes"]


def test_a_shell_keeps_its_statuses(team):
    team.configure('false | true; echo "${PIPESTATUS[@]}"; (exit 4); echo $?; : a; echo $_; false')
    assert team.run().finding("command-failed")["log"] == ["1 0", "4", "a"]


def test_folders_may_have_any_name(team, monkeypatch, tmp_path):
    (odd := tmp_path / "my files é $x 'y'").mkdir()
    monkeypatch.setenv("TMPDIR", str(odd))
    monkeypatch.setattr("tempfile.tempdir", None)
    team.write("Makefile", f"all:\n\t{BY_PATH}\n\tpython build.py\n")
    team.configure("make" if shutil.which("make") else f"{BY_PATH} && python build.py")
    assert team.update()["profile_count"] == 1
