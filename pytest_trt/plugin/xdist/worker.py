"""An xdist worker: its GPU and, on another host, its checkout and the files that it sends back."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pytest_trt.facts.captured import Device, Failure
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import names
from pytest_trt.files.reading import file_digest
from pytest_trt.gate import Gate
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.running import Result, run_job
from pytest_trt.rules.table import RULES
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import WorkerConnection

CHECKOUT, OUTBOX = "pytest_trt_checkout", "pytest_trt_outbox"
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def checkout(gate: Gate) -> dict[str, str]:
    """Return what has to be the same on every host, but for the models' own files."""
    project = gate.project
    files = [session.snapshot_path for session in gate.sessions.values()]
    files += filter(None, (scope.project.file for scope in gate.scopes))
    checks = {"the selected checks": " ".join(job.id for job in gate.jobs)}
    return checks | {project.label(file): file_digest(file) for file in files}


class XdistWorker:
    """`given` is what the controller has sent."""

    def __init__(self, gate: Gate, given: dict[str, Any]) -> None:
        self._gate, self._outbox = gate, given.get(OUTBOX)
        theirs, self._models = given.get(CHECKOUT, ({}, {}))
        ours = checkout(gate) if theirs else {}  # Now, before an update changes it.
        self._different = [key for key in theirs if theirs[key] != ours.get(key)]
        self._digest = cache(file_digest)
        _take_a_gpu(given["workerid"], gate.options.timeout)

    def run_job(self, job: Job) -> Result:
        gate = self._gate
        result = run_job(gate, dataclasses.replace(job, events=partial(self._events, job)))
        if self._models:
            updates = result.outcome.updates
            result.files = {u.file: (gate.project.root / u.file).read_bytes() for u in updates}
        plan, is_built = result.plan, job.session and job.session.known_plan
        if self._outbox and plan and plan.manifest and is_built:
            # Our own copy goes when we do, and we go before the controller saves.
            copy = Path(self._outbox, plan.manifest.engine.sha256)
            with contextlib.suppress(OSError):  # Another host's, or full: ours may yet be there.
                if not copy.exists():
                    Path(shutil.copy(plan.path, tempfile.mkdtemp(dir=copy.parent))).replace(copy)
                result.plan = replace(plan, path=str(copy))
        return result

    def _events(self, job: Job) -> Events:
        different = self._different
        if self._models and job.session and not different:
            same = self._digest(job.session.model.path) == self._models[job.file]
            different = [] if same else [job.file]
        if different:
            what = names(different)
            message = f"A remote worker does not have the controller's version of: {what}."
            raise Blocked(RULES["checkout-differs"].finding(message))
        yield from job.events()


def gpu_order(visible: Sequence[str], devices: Sequence[Device], worker: int) -> list[str]:
    """Return the GPUs with this worker's first. Only those like the first give a serial verdict."""
    alike = [index for index, device in enumerate(devices) if device == devices[0]]
    chosen = alike[worker % len(alike)]
    return [visible[chosen], *visible[:chosen], *visible[chosen + 1 : len(devices)]]


def _take_a_gpu(worker: str, timeout: float | None) -> None:
    """Make one GPU the first of this xdist worker, and so of its fixtures and child processes."""
    number = re.search(r"\d+$", worker)
    given = os.environ.get(_VISIBLE)
    if number is None or not int(number[0]) or (given is not None and "," not in given):
        return
    # Asked of a child, since the order cannot be changed once this process has started CUDA.
    connection = WorkerConnection(None, timeout, lambda line: None)
    with contextlib.suppress(Blocked), contextlib.ExitStack() as stack:  # `load` will say why.
        stack.callback(connection.stop)
        reply = connection.ask(protocol.Survey(), protocol.Surveyed, "listing the GPUs")
        if not isinstance(reply, Failure) and len(reply.devices) > 1:
            visible = given.split(",") if given else list(map(str, range(len(reply.devices))))
            os.environ[_VISIBLE] = ",".join(gpu_order(visible, reply.devices, int(number[0])))
