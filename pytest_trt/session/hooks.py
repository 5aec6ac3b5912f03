"""Calling users' code."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

from pytest_trt.facts.base import StartAgain
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.table import RULES


@contextlib.contextmanager
def users_code(name: str) -> Iterator[None]:
    """Turn an exception in the block into `hook-failed`, which names the user's line."""
    try:
        yield
    except (Blocked, StartAgain, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # pytest.skip() and pytest.fail() raise no Exception.
        ours = __file__.rsplit("/", 2)[0]
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
        theirs = [frame for frame in theirs if "/_pytest/" not in frame.filename]
        place = "".join(f"\nAt {frame.filename}:{frame.lineno}." for frame in theirs[-1:])
        message = f"{name} raised {type(error).__name__}: {error}{place}"
        raise Blocked(RULES["hook-failed"].finding(message)) from None
