"""CI systems other than GitHub Actions: whether a repository has one, and the lines for it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from pytest_trt.files.reading import read_bounded

_FILES = re.findall(
    r"\S+",
    """
    .gitlab-ci.y*ml [Jj]enkinsfile* *ci/Jenkinsfile* .circleci/config.y*ml *azure-pipelines*.y*ml
    .azure-pipelines/* .buildkite/* bitbucket-pipelines.y*ml .travis.y*ml .drone.y*ml .cirrus.y*ml
    .woodpecker.y*ml .woodpecker/* .teamcity/* .tekton/* .semaphore/* .gitea/workflows/*
    .forgejo/workflows/* *appveyor.y*ml cloudbuild.y*ml buildspec.y*ml
    """,
)


def other_systems(*folders: Path) -> list[Path]:
    """Return the files that configure one."""
    return [path for folder in folders for name in _FILES for path in sorted(folder.glob(name))]


def has_gate(file: Path) -> bool:
    try:
        return bool(re.search(rb"pytest-trt|pytest .*--trt", read_bounded(file, 1)))
    except OSError:
        return False


def job(extras: Iterable[str], folder: str, gate: str) -> str:
    lines = [
        f'pip install "pytest-trt[{",".join(extras)}] @ git+URL"  # Of your copy of pytest-trt.',
        "git fetch origin main  # The branch that the change is for.",
        *([] if folder == "." else [f"cd {shlex.quote(folder)}"]),
        f"{gate} --trt-against=FETCH_HEAD --trt-require-all --junitxml=trt.xml",
    ]
    return "\n".join(f"  {line}" for line in lines)
