"""Read the `property` group of an nvinfer config, from a GLib key file or from YAML."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.consumers.source import MAX_DEPTH, ConfigError, Source, read_text
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote

# By key: the line, and the value, or None for a YAML list or mapping.
Group = dict[str, tuple[int, str | None]]
_Groups = dict[str, Group]
_ABOUT_A_MODEL = re.compile(r"(model|onnx|uff|tlt|gie|net|network|infer|input|batch|output-blob)-")
MAX_KEYS = 1000  # Of different names. Each is compared with all that nvinfer knows.
_ESCAPES = {"s": " ", "n": "\n", "t": "\t", "r": "\r", "\\": "\\", ";": ";"}


@dataclass(frozen=True)
class Properties:
    """Values are read as nvinfer reads them, and one that it refuses raises ConfigError."""

    values: dict[str, str | None]
    source: Source
    yaml: bool
    notes: list[Finding]
    groups: _Groups  # All of the file. YAML's keys that are in no group are under an empty name.

    def setting(self, key: str, value: object) -> str:
        """Return a line in the file's own form. A list is joined as nvinfer splits it."""
        text = ";".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if not self.yaml:
            return f"{key}={text}"
        plain = re.fullmatch(r"[\w./]([\w./;:+-]*[\w./])?", text)
        return f"{key}: " + (text if plain else "'{}'".format(text.replace("'", "''")))

    def refuse(self, key: str, needs: str, example: object) -> ConfigError:
        given = self.values[key]
        problem = f"{key} is {'no plain value' if given is None else repr(given[:80])}"
        remedy = f"Write it in the form of {self.setting(key, example)}"
        line = self.source.line((key,))
        return ConfigError(
            self.source.label, line, f"{problem}, and nvinfer needs {needs}.", remedy
        )

    def text(self, key: str) -> str:
        return self._unescaped(key, self._raw(key, "VALUE"))

    def texts(self, key: str) -> list[str]:
        raw = self._raw(key, "A;B")
        if self.yaml:
            return raw.split(";") if raw else []
        parts = re.findall(r"((?:[^;\\]|\\.?)*)(?:;|$)", raw)[:-1]
        return [self._unescaped(key, part) for part in parts]

    def number(self, key: str, default: int, allowed: Collection[int], needs: str) -> int:
        if key not in self.values:
            return default
        value = self._integer(self._raw(key, default))
        if value is None or value not in allowed:
            raise self.refuse(key, needs, default)
        return value

    def numbers(self, key: str, example: tuple[int, ...]) -> tuple[int, ...]:
        self._raw(key, example)
        found = [self._integer(part, listed=True) for part in self.texts(key)]
        sizes = tuple(size for size in found if size is not None and size >= 0)
        if not len(sizes) == len(found) == len(example):
            raise self.refuse(key, f"{len(example)} whole numbers between semicolons", example)
        return sizes

    def flag(self, key: str) -> bool:
        words = {"0": False, "1": True} | ({} if self.yaml else {"false": False, "true": True})
        word = self._raw(key, 1).rstrip() if key in self.values else "0"
        if word not in words:
            raise self.refuse(key, "0 or 1", 1)
        return words[word]

    def _raw(self, key: str, example: object) -> str:
        value = self.values.get(key, "")
        if value is None:
            raise self.refuse(key, "one, with semicolons in a list", example)
        return value

    def _integer(self, text: str, *, listed: bool = False) -> int | None:
        # GLib stops at a space, so a comment may follow a number. In a YAML list, anything may.
        rest = r"(?![0-9])" if self.yaml and listed else r"\s*$" if self.yaml else r"(\s|$)"
        number = re.match(rf"\s*([+-]?[0-9]{{1,10}}){rest}", text)
        return int(number[1]) if number else None

    def _unescaped(self, key: str, text: str) -> str:
        if self.yaml:
            return text
        try:
            return re.sub(r"\\(.?)", lambda escape: _ESCAPES[escape[1]], text)
        except KeyError:
            example = text.replace("\\", "/")
            raise self.refuse(key, "a backslash only in an escape", example) from None


def read(path: Path, label: str) -> Properties:
    yaml = path.name.endswith((".yml", ".yaml"))  # nvinfer goes by nothing else.
    text, notes = read_text(path, label, None if yaml else "nvinfer")
    if re.search(r"^[ \t]*infer_config[\s:]*\{", text, re.MULTILINE):
        problem = "this is not an nvinfer config, but one for nvinferserver."
        raise ConfigError(label, None, problem, "Check its model with pytest-trt triton check.")
    groups = _yaml(text, label) if yaml else _key_file(text, label)
    if "property" not in groups:
        raise _another_kind(groups, label)
    if len({key for group in groups.values() for key in group}) > MAX_KEYS:
        raise ConfigError(label, None, f"it has over {MAX_KEYS:,} different keys, the limit.")
    entries = groups["property"]
    remedy = "Name the file of nvinfer's config-file-path."
    if "target-unique-ids" in entries or "network-input-shape" in entries:
        problem = "this is not an nvinfer config, but one for nvdspreprocess."
        raise ConfigError(label, None, problem, remedy)
    if not any(map(_ABOUT_A_MODEL.match, entries)):
        problem = "this is not an nvinfer config: its property group describes no model."
        raise ConfigError(label, None, problem, remedy)
    source = Source(label, {(key,): line for key, (line, _) in entries.items()})
    values = {key: value for key, (_, value) in entries.items()}
    return Properties(values, source, yaml, notes, groups)


def _another_kind(groups: _Groups, label: str) -> ConfigError:
    gies = [group for name, group in groups.items() if re.match("(primary|secondary)-gie", name)]
    if gies or "application" in groups:
        files = [group["config-file"][1] or "" for group in gies if "config-file" in group]
        remedy = f"Check the config-file of each GIE in it: {names(files)}."
        problem = "this is not an nvinfer config, but one for deepstream-app."
        return ConfigError(label, None, problem, remedy if files else None)
    near = next((name for name in groups if name.strip().lower() == "property"), None)
    problem = "this is not an nvinfer config: it has no property group."
    return ConfigError(label, None, problem, near and f"Write property for {quote(near)}.")


def _key_file(text: str, label: str) -> _Groups:
    """configparser differs from GLib on indentation, repeats and comments, and has no lines."""
    groups: _Groups = {}
    group = None
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.removesuffix("\r").lstrip(" \t\r\f\v")
        key, equals, value = line.partition("=")
        if not line or line.startswith("#"):
            continue
        if header := re.fullmatch(r"\[([^\[\]]+)\][ \t]*", line):
            group = groups.setdefault(header[1], {})
        elif key and equals and group is not None:
            group[key.rstrip(" \t")] = number, value.lstrip(" \t")
        elif group is None and not line.startswith((";", "//")):
            remedy = "It starts with [property] or, as YAML, has a name that ends in .yml or .yaml."
            problem = (
                f"this is not an nvinfer config in key-file form: it starts with {line[:40]!r}."
            )
            raise ConfigError(label, number, problem, remedy)
        else:
            problem = f"nvinfer cannot parse {line[:40]!r}."
            raise ConfigError(label, number, problem, "Write [group], key=value or # comment.")
    return groups


def _yaml(text: str, label: str) -> _Groups:
    import yaml

    def members(node: object) -> list[tuple[yaml.Node, yaml.Node]]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]

    # NVIDIA's samples have the directive %YAML:1.0, which yaml-cpp skips and PyYAML not.
    text = re.sub(r"^%", "#", text, flags=re.MULTILINE)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                problem = f"it is nested over {MAX_DEPTH} deep, far more than any config."
                raise ConfigError(label, None, problem)
        # Nodes keep their lines, and their text as it is written.
        root = next(yaml.compose_all(text, yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        mark, said = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        if isinstance(error, yaml.MarkedYAMLError) and said == "could not find expected ':'":
            mark = error.context_mark  # The other is where the search ended.
        remedy = None
        if re.search(r"^\[property\]", text, re.MULTILINE):
            remedy = "This is a key file. nvinfer goes by the name, so end that in .txt."
        raise ConfigError(
            label, mark and mark.line + 1, f"this is not YAML: {said}.", remedy
        ) from None
    groups: _Groups = {}
    for name, group in members(root):
        entries = {
            key.value: (
                key.start_mark.line + 1,
                value.value if isinstance(value, yaml.ScalarNode) else None,
            )
            for key, value in members(group)
        }
        groups.setdefault(name.value, entries)
        if isinstance(group, yaml.ScalarNode):
            groups.setdefault("", {})[name.value] = name.start_mark.line + 1, group.value
    return groups
