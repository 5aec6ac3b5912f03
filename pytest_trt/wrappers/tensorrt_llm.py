"""TensorRT-LLM's engine folders: a config.json, and a rankN.engine for each GPU."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import count, names, quote
from pytest_trt.facts.wrapped import Wrapped
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import read_text
from pytest_trt.rules.table import RULES

CONFIG = "config.json"
MAX_MIB = 16
MAX_RANKS = 4096
_RANK = re.compile(r"rank(0|[1-9][0-9]{0,8})\.engine")
_WRAPPER = "a TensorRT-LLM folder"


class _Mapping(msgspec.Struct):
    world_size: int = 1


class _Pretrained(msgspec.Struct):
    mapping: _Mapping = msgspec.field(default_factory=_Mapping)


class _Config(msgspec.Struct):
    """A checkpoint's config.json, like a Hugging Face model's, has neither key."""

    pretrained_config: _Pretrained | None = None
    build_config: dict[str, object] | None = None


def first_rank(config: Path) -> Path | None:
    """Return the lowest rank's engine beside an engine folder's config, though all may be gone."""
    with contextlib.suppress(ValueError):
        if config.name == CONFIG and _world_size(config):
            return _file(config.parent, min(_ranks(config.parent), default=0))
    return None


def is_folder(path: Path) -> bool:
    return path.is_dir() and bool(_ranks(path) or first_rank(path / CONFIG))


def is_rank(path: Path) -> bool:
    return _RANK.fullmatch(path.name) is not None


def folder_files(path: Path) -> list[Path]:
    """Return the other files that a rank's folder is loaded with."""
    files = (path.parent / CONFIG, *(_file(path.parent, rank) for rank in _ranks(path.parent)))
    return [file for file in files if file != path and file.is_file()]


def read(path: Path) -> Wrapped | None:
    """Return a rank's engine. The lowest rank that is there reports the faults of the folder."""
    if not (match := _RANK.fullmatch(path.name)):
        return None
    folder, rank = path.parent, int(match[1])
    ranks = _ranks(folder)
    try:
        size, faults = _world_size(folder / CONFIG), list[Finding]()
    except ValueError as error:
        message = f"{quote(f'{folder.name}/{CONFIG}')} cannot be read: {error}."
        size, faults = None, [RULES["wrapper-invalid"].finding(message)]
    is_first = rank == min(ranks, default=0)
    if is_first or not ranks:  # This reads every rank's header.
        faults += _judge_ranks(folder, ranks, size)
    if ranks and not size and not faults:
        message = f"{quote(folder.name)} has no {CONFIG} that says how many ranks there should be."
        faults.append(RULES["ranks-unverified"].finding(message))
    gaps = ["that the ranks are of one build, beyond their version of TensorRT"] * (len(ranks) > 1)
    return Wrapped(
        _WRAPPER,
        partial(_extract, path, None if ranks else next(iter(faults), None)),
        part=rank,
        parts=max(size or 1, max(ranks, default=0) + 1),
        name=folder.name or None,
        faults=tuple(faults) if is_first else (),
        gaps=tuple(gaps) if is_first else (),
        runtime="TensorRT-LLM" if size else None,
        # A rank's plugins wait for the other ranks as soon as it has a context.
        loads_alone=not size or size == 1,
    )


def _extract(path: Path, absence: Finding | None, free: Path) -> Path:
    if absence:
        raise Blocked(absence)
    return path


def _file(folder: Path, rank: int) -> Path:
    return folder / f"rank{rank}.engine"


def _ranks(folder: Path) -> list[int]:
    matches = (_RANK.fullmatch(path.name) for path in folder.glob("rank*.engine"))
    return sorted(int(match[1]) for match in matches if match)


def _world_size(config: Path) -> int | None:
    """Return the number of ranks, or None if this is no engine folder's config."""
    if not os.path.isfile(config):  # noqa: PTH113  (never raises)
        return None
    try:
        parsed = msgspec.json.decode(read_text(config, MAX_MIB), type=_Config)
    except (OSError, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(getattr(error, "strerror", error)) from None
    if parsed.pretrained_config is None or parsed.build_config is None:
        return None
    if not 0 < (size := parsed.pretrained_config.mapping.world_size) <= MAX_RANKS:
        raise ValueError(f"its world_size is not from 1 to {MAX_RANKS:,}")
    return size


def _judge_ranks(folder: Path, ranks: list[int], size: int | None) -> Iterator[Finding]:
    def files(numbers: list[int]) -> str:
        return names(_file(folder, rank).name for rank in numbers)

    rule, subject = RULES["engine-missing"], quote(folder.name)
    rebuild = "Build all ranks again, into an empty folder."
    if size:
        subject_for = f"{subject} is built for {count(size, 'rank')}"
        if absent := sorted(set(range(size)) - set(ranks)):
            yield rule.finding(f"{subject_for}, and lacks {files(absent)}.")
        if extra := [rank for rank in ranks if rank >= size]:
            message = f"{subject_for}, and has {files(extra)} from another build."
            yield rule.finding(message, remedy=rebuild)
    by_version: dict[str, list[int]] = {}
    for rank in ranks:
        with contextlib.suppress(OSError):  # That rank's `file` check says why.
            if (path := _file(folder, rank)).is_file() and (version := read_header(path).tensorrt):
                by_version.setdefault(version, []).append(rank)
    if len(by_version) > 1:
        lines = (f"TensorRT {version} built {files(each)}." for version, each in by_version.items())
        message = "\n".join((f"The ranks of {subject} are from different builds.", *lines))
        yield rule.finding(message, remedy=rebuild)
