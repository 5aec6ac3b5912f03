"""The `trtexec` that a command finds. It notes the arguments, and has the engine built."""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pytest_trt.facts.base import RunError, TrtError, UsageError
from pytest_trt.facts.build import BuildOptions, Recipe
from pytest_trt.facts.requests import Setup
from pytest_trt.recorder.builds import as_trtexec_reads
from pytest_trt.recorder.inside.backups import Backups
from pytest_trt.recorder.inside.journal import Journal, fingerprint, new_id, stand_in_plan
from pytest_trt.recorder.inside.startup import TRTEXEC_PATHS
from pytest_trt.recorder.tools import keep
from pytest_trt.trtexec import flags

_REAL = "--pytest-trt-real="  # The path that the script called it by.


def trtexec(words: list[str], journal: Journal) -> int:
    called = [word.removeprefix(_REAL) for word in words if word.startswith(_REAL)]
    words = [word for word in words if not word.startswith(_REAL)]
    given = {flag: value for flag, _, value in (word.partition("=") for word in words)}
    onnx, engine = (given.get(flag) for flag in ("--onnx", "--saveEngine"))
    real = None if journal.stands_in_for else _real(called, journal)
    if journal.stands_in_for:  # Scripts read the version from this line.
        major, minor, patch = map(int, journal.stands_in_for.split(".")[:3])
        number = f"{major}{minor:0{1 if major < 10 else 2}}{patch:02}"
        print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{number}]")
    if not (onnx and engine):
        if not real:
            print("pytest-trt stands in for trtexec, and leaves out a call that saves no engine.")
        return subprocess.call([real, *words]) if real else 0
    running = subprocess.Popen([real, *words]) if real else None
    model = Path(os.path.abspath(onnx))
    copy = journal.new_place() / model.name
    with contextlib.suppress(OSError):  # The build reports that.
        keep(model, model.parent, copy)
    words = list(filter(None, words))
    status = running.wait() if running else _in_its_place(words, model, Path(engine), journal)
    # It saves the engine before it runs it, and a script may go on when only the run has failed.
    with contextlib.suppress(OSError, ValueError), Path(engine).open("rb") as stream:
        if status == 0 or os.fstat(stream.fileno()).st_mtime >= copy.parent.stat().st_mtime:
            plan, id = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), new_id()
            parsed = {"copy": str(copy), "origins": [str(model)]}
            had_cache, folder = Path(given.get("--calib", "")).is_file(), str(Path.cwd())
            journal.note(
                "trtexec", id=id, words=words, folder=folder, onnx=parsed, had_cache=had_cache
            )
            journal.note("plan", build=id, fingerprint=fingerprint(plan))
    return status


def _real(called: list[str], journal: Journal) -> str | None:
    if journal.programs:
        return shutil.which("trtexec", path=os.pathsep.join(journal.programs))
    ours = journal.folder / "bin"
    others = os.pathsep.join(path for path in os.get_exec_path() if Path(path) != ours)
    names = (name for name in (*called, "trtexec", *TRTEXEC_PATHS) if Path(name).parent != ours)
    return next(filter(None, (shutil.which(name, path=others) for name in names)), None)


def _in_its_place(words: list[str], onnx: Path, engine: Path, journal: Journal) -> int:
    try:
        if not onnx.is_file():
            raise UsageError(f"There is no file {onnx}.")
        unknown = [flag for word in words if (flag := word.partition("=")[0]) in flags.ELSEWHERE]
        if unknown and journal.stands_in_for:
            raise UsageError(f"pytest-trt has no GPU, and nothing stands in for {unknown[0]}")
        options = as_trtexec_reads(words, Path.cwd(), str(onnx)).options
        if journal.stands_in_for:
            Backups(journal.backups).protect(engine, is_doomed=True)
            engine.write_bytes(stand_in_plan())
        else:
            _build(onnx, options, engine)
    except (TrtError, OSError) as error:
        print(f"[E] {error}", "&&&& FAILED TensorRT.trtexec", sep="\n", file=sys.stderr)
        return 1
    print("&&&& PASSED TensorRT.trtexec (pytest-trt has stood in for it)")
    return 0


def _build(onnx: Path, options: BuildOptions, engine: Path) -> None:
    from pytest_trt.runtime import build, host, modules

    setup = Setup(modules.candidates(), to_build=True, plugins=options.plugins)
    started, environment = host.start(setup, lambda trt: None)
    if started is None:
        assert environment.library_obstacle is not None
        raise RunError(environment.library_obstacle.reason)
    build.build(started, onnx, Recipe(options), engine, print)
