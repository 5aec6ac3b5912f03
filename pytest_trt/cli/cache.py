"""`pytest-trt cache info`, `merge` and `diff`, for timing caches."""

from __future__ import annotations

import contextlib
import filecmp
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.cli.answer import Answer
from pytest_trt.facts.base import TimingCacheError, UsageError
from pytest_trt.facts.captured import Failure, FileFacts
from pytest_trt.facts.findings import Finding, Gap
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.text import count
from pytest_trt.files import timing_cache
from pytest_trt.reports.text import inert
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.rules.failures.load import judge_death, judge_obstacle
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.worker import client, protocol
from pytest_trt.worker.connection import STEP_SECONDS


def _headers(paths: list[Path], answer: Answer) -> list[FileFacts] | None:
    headers = []
    for path in paths:
        if not path.is_file():
            raise UsageError(f"{path} is not a file.")
        try:
            headers.append(timing_cache.check(path))
        except TimingCacheError as error:
            remedy = None if "damaged" in error.summary else "Name the file of --timingCacheFile."
            finding = RULES["timing-cache-unusable"].finding(error.summary, remedy=remedy)
            answer.findings.append(finding)
    return None if answer.findings else headers


def _ask(request: protocol.Caches) -> protocol.Entries | Finding:
    """Have a worker open the caches: a damaged one may crash TensorRT."""
    setup = Setup(modules.candidates(), to_build=True)
    with contextlib.closing(client.Worker()) as worker:
        reply = worker.ask(protocol.Start(setup), STEP_SECONDS)
        if isinstance(reply, protocol.Started):
            if obstacle := reply.environment.library_obstacle:
                return judge_obstacle(obstacle)
            reply = worker.ask(request, STEP_SECONDS)
    if isinstance(reply, Failure):
        return judge_death(reply, "reading a timing cache") or judge_failed_build(reply)
    assert isinstance(reply, protocol.Entries)
    return reply


def info(arguments: Namespace, answer: Answer) -> None:
    headers = _headers([arguments.file], answer)
    if headers is None:
        return
    answer.data |= {"file": headers[0], "entries": None}
    answer.before.append(inert(f"{arguments.file}: {headers[0]}, {count(headers[0].size, 'byte')}"))
    if not headers[0].size:
        answer.findings.append(RULES["file-empty"].finding(f"{arguments.file} holds no cache."))
    if arguments.header_only or answer.findings:
        return
    reply = _ask(protocol.Caches((arguments.file.absolute(),)))
    if isinstance(reply, protocol.Entries) and reply.unlisted:
        answer.before.append("It is usable on this machine.")
        answer.gaps.append(Gap("cache info", f"its entries. {reply.unlisted}"))
    elif isinstance(reply, protocol.Entries):
        answer.data["entries"] = len(reply.caches[0])
        answer.before.append(f"{len(reply.caches[0]):,} entries, usable on this machine")
    elif reply.rule in ("unsupported", "tensorrt-missing"):
        remedy = "Run this where full TensorRT is installed, or pass --header-only."
        answer.findings.append(replace(reply, remedy=remedy))
    else:
        answer.findings.append(reply)


def merge(arguments: Namespace, answer: Answer) -> None:
    output = arguments.output
    if _headers([*arguments.files, *filter(Path.exists, [output])], answer) is None:
        return
    paths = tuple(path.absolute() for path in arguments.files)
    reply = _ask(protocol.Caches(paths, output.absolute(), arguments.ignore_mismatch))
    if isinstance(reply, Finding):
        answer.findings.append(reply)
    else:
        answer.before.append(inert(f"Merged {count(len(paths), 'cache')} into {output}."))


def diff(arguments: Namespace, answer: Answer) -> None:
    paths = [arguments.old, arguments.new]
    if _headers(paths, answer) is None:
        answer.checked = False
        return
    reply: protocol.Entries | Finding = protocol.Entries(({}, {}))
    if not filecmp.cmp(arguments.old, arguments.new, shallow=False):
        reply = _ask(protocol.Caches(tuple(path.absolute() for path in paths)))
    if isinstance(reply, protocol.Entries) and reply.unlisted:
        reply = RULES["unsupported"].finding(reply.unlisted)
    if isinstance(reply, Finding):
        answer.findings.append(reply)
        answer.checked = False
        return
    old, new = reply.caches
    changed = [key for key in old if key in new and old[key].tactic_hash != new[key].tactic_hash]
    keys = {
        "added": sorted(new.keys() - old.keys()),
        "removed": sorted(old.keys() - new.keys()),
        "changed": changed,
    }
    answer.data |= keys
    answer.after.append(", ".join(f"{len(listed):,} {word}" for word, listed in keys.items()) + ".")
    rule = RULES["tactic-changed"]
    answer.findings += (rule.finding(f"{key}: was {old[key]}; is {new[key]}") for key in changed)
