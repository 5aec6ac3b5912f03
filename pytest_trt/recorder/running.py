"""Run a command under its supervisor, and collect what it wrote and asked for."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_trt.facts.commands import CommandRun, WrittenEngine
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.files.headers import read_header
from pytest_trt.recorder import surroundings
from pytest_trt.recorder.builds import build_of
from pytest_trt.recorder.inside.backups import Backups, plans_below, signature
from pytest_trt.recorder.inside.journal import Journal, new_id
from pytest_trt.settings.options import absolute
from pytest_trt.worker.client import QUIET_SECONDS

_LAST_LINES, _LAST_BYTES, _LINE_LENGTH = 30, 1 << 16, 500
_SECRET = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|_KEY", re.IGNORECASE)
_OWN_FRAMES = re.compile(rf'(?m)^  File ".*/{surroundings.PACKAGE}/.*\n(    .*\n)*')
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1] + '/site');"
    f"from {surroundings.PACKAGE}.supervisor import main; main()"
)


@dataclass(frozen=True)
class BuildCommand:
    """`engines` are the paths or globs, from `root`, that the command is to write.

    In a `trial`, the engines are put back as they were, and the run has copies of the new ones.
    """

    text: str
    root: Path
    engines: Sequence[str]
    stands_in_for: str | None
    python: Interpreter = field(default_factory=Interpreter.own)
    trial: bool = False

    def run(
        self, backups: Path, kept: Path, lock: int, seconds: float, show: Callable[[str], object]
    ) -> CommandRun:
        """`kept` gets the models that it does not leave. `lock` is held until it is over."""
        with tempfile.TemporaryDirectory(prefix="pytest-trt-") as folder:
            restores = bool(self.stands_in_for) or self.trial
            journal = surroundings.prepare(
                Path(folder), self.stands_in_for, backups, self.python, restores=restores
            )
            if backups.exists():
                Backups(backups).restore(self.root, late=True)
            before = {path: signature(path) for each in self.engines for path in self._files(each)}
            if restores:
                self._protect(backups)
            start = time.monotonic()
            with self._supervised(journal, lock) as supervisor:
                status = _wait(supervisor, journal, start, seconds, show)
                written = {
                    pattern: tuple(
                        _written(_copy(path, kept) if self.trial else path, journal, kept)
                        for path in self._files(pattern)
                        if signature(path) != before.get(path) and path.is_file()
                    )
                    for pattern in self.engines
                }
                others = () if all(written.values()) else self._newer_than(journal.folder / "bash")
            names = reversed(journal.notes("name"))
            return CommandRun(
                status=status,
                seconds=time.monotonic() - start,
                output=_last_lines(journal),
                stood_in_for=self.stands_in_for,
                engines=written,
                other_plans=others,
                sources=_sources(journal, self.root),
                names={note["name"]: (note["file"], note["line"]) for note in names},
                ill_equipped=next((note["python"] for note in journal.notes("lacking")), None),
                faults=tuple(note["error"] for note in journal.notes("fault")),
            )

    def _files(self, pattern: str) -> list[Path]:
        """Return the files that a pattern stands for now. A link stands for its target."""
        pattern = os.path.expanduser(pattern)
        is_glob = glob.has_magic(pattern) and not (self.root / pattern).exists()
        names = glob.glob(pattern, root_dir=self.root, recursive=True) if is_glob else [pattern]
        paths = (absolute(self.root, name) for name in sorted(names))
        return list(dict.fromkeys(path.resolve() if path.is_symlink() else path for path in paths))

    def _newer_than(self, mark: Path) -> tuple[str, ...]:
        since = mark.stat().st_mtime_ns
        plans = (path for path in plans_below(self.root) if path.lstat().st_mtime_ns >= since)
        return tuple(sorted(str(path.relative_to(self.root)) for path in plans))

    def _protect(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in self.engines for path in self._files(pattern)):
            Backups(folder).protect(path, is_named=True)
        for path in plans_below(self.root):
            Backups(folder).protect(path)

    @contextlib.contextmanager
    def _supervised(self, journal: Journal, lock: int) -> Iterator[subprocess.Popen[bytes]]:
        with (journal.folder / "output").open("ab") as output:
            supervisor = subprocess.Popen(
                [self.python.executable, "-I", "-S", "-c", _BOOT, journal.folder, self.text],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=self.root,
                env=surroundings.environment(journal.folder, self.python),
                pass_fds=[lock],
                start_new_session=True,
            )
        try:
            yield supervisor
        finally:
            supervisor.communicate()
        if supervisor.returncode:
            raise OSError(f"the command's supervisor failed: {''.join(_last_lines(journal)[-1:])}")


def _copy(engine: Path, kept: Path) -> Path:
    (folder := kept / new_id()).mkdir(parents=True)
    return Path(shutil.copy(engine, folder))


def _written(path: Path, journal: Journal, kept: Path) -> WrittenEngine:
    build = build_of(path, journal, kept)
    is_plan = build is not None or read_header(path).kind == "engine"
    return WrittenEngine(str(path), signature(path), build, is_plan)


def _wait(
    supervisor: subprocess.Popen[bytes],
    journal: Journal,
    start: float,
    seconds: float,
    show: Callable[[str], object],
) -> int | None:
    """Return the command's exit status, or None once its time is up."""
    assert supervisor.stdout is not None
    ended = select.poll()
    ended.register(supervisor.stdout, select.POLLIN)
    while (left := start + seconds - time.monotonic()) > 0:
        if ended.poll(1000 * min(left, QUIET_SECONDS)):
            return int(supervisor.stdout.readline() or 1)
        if left > QUIET_SECONDS:
            doing = f"the command is still at work after {time.monotonic() - start:.0f} s"
            show(": ".join((doing, *_last_lines(journal)[-1:])))
    return None


def _sources(journal: Journal, root: Path) -> tuple[str, ...]:
    """Return the project's scripts, modules and Makefiles that the command has run."""
    noted = (journal.folder / "scripts").read_bytes().split(b"\0")
    paths = {absolute(root, os.fsdecode(each)) for each in noted}
    return tuple(sorted(str(p) for p in paths if p.is_relative_to(root) and p.is_file()))


def _last_lines(journal: Journal) -> tuple[str, ...]:
    """Return the end of the output as a terminal shows it, without the environment's secrets."""
    with (journal.folder / "output").open("rb") as stream:
        stream.seek(max(os.fstat(stream.fileno()).st_size - _LAST_BYTES, 0))
        text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", stream.read().decode(errors="replace"))
    text = _OWN_FRAMES.sub("", text)
    for name, value in os.environ.items():
        text = text.replace(value, "***") if _SECRET.search(name) and len(value) > 7 else text
    lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return tuple(line[:_LINE_LENGTH] for line in lines if line)[-_LAST_LINES:]
