"""Settings that nvinfer ignores. It logs a key that it does not know, and takes the default."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from pytest_trt.consumers.deepstream import keys
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.parse import Group, Properties
from pytest_trt.consumers.source import misspelt
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote

_MAX_FINDINGS = 100
_CLASSES, _ALL = "class-attrs-", "class-attrs-all"
_BY_LETTERS = {re.sub("-", "", key).lower(): key for key in keys.DEFAULTS}


def judge_ignored(config: NvinferConfig) -> Iterator[Finding]:
    given = config.properties
    groups = (_judge_group(config, name, group) for name, group in given.groups.items())
    return itertools.islice(itertools.chain.from_iterable(groups), _MAX_FINDINGS)


def _judge_group(config: NvinferConfig, name: str, group: Group) -> Iterator[Finding]:
    given, of_classes = config.properties, name.startswith(_CLASSES)
    if not of_classes and name not in ("property", ""):  # An application may read it.
        stem = re.sub(r"[-_ ]?(all|[0-9]+)$", "", name.strip(), flags=re.IGNORECASE)
        if config.detects and group and misspelt(stem.replace("_", "-"), ["class-attrs"]):
            message = f"nvinfer ignores the group {quote(name)}."
            remedy = f"Call it {_ALL}, or {_CLASSES}N for one class."
            first = min(line for line, _ in group.values())
            yield given.source.finding("consumer-field-unknown", first, message, remedy)
        return
    known: Mapping[str, str] = keys.CLASS if of_classes else keys.PROPERTY if name else {}
    for key, (line, value) in group.items():
        meant = keys.LEGACY[key] if given.yaml and key in keys.LEGACY else _meant(key)
        if meant is None or (meant == key and key in known):
            continue
        home = "property" if meant in keys.PROPERTY else name if of_classes else _ALL
        message, remedy = f"nvinfer ignores the key {quote(key)}", f"Write {meant}."
        if home != name:
            message += " in this place"
            remedy = f"Write {meant} in the group {home}."
        if (meant in keys.CLASS and not config.detects) or _is_idle(given, home, meant, value):
            message += ". It would make no difference."
            yield given.source.finding("consumer-setting-misleading", line, message, "Take it out.")
        else:
            yield given.source.finding("consumer-field-unknown", line, f"{message}.", remedy)


@lru_cache(maxsize=1024)
def _meant(key: str) -> str | None:
    """Return the key that is surely meant. Any other may be of a later DeepStream."""
    if key.startswith((";", "//")):  # As some comment a line out.
        return None
    letters = re.sub(r"[-_ .]", "", key).lower()
    return _BY_LETTERS.get(letters) or misspelt(key.replace("_", "-"), keys.DEFAULTS)


def _is_idle(given: Properties, home: str, key: str, value: str | None) -> bool:
    """Return whether the key has that value anyway, in the group where it belongs."""
    groups = (given.groups.get(name, {}) for name in (home, _ALL if key in keys.CLASS else home))
    actual = next((group[key][1] for group in groups if key in group), keys.DEFAULTS[key])
    return value is not None and actual is not None and keys.same(key, value, actual)
