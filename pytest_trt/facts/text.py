"""The wording that records, rules and reports share."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Mapping

_PLAIN = re.compile(r"[\w/-][\w./:+-]*")


def quote(name: str) -> str:
    """Return a user's name as it is when plain, else quoted, so that it stays on one line."""
    return name if _PLAIN.fullmatch(name) else repr(name)


def escaped(text: object) -> str:
    """Return text that can be encoded, though it holds a file's name that is not UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def toml_string(text: str) -> str:
    """Return a TOML string that reports print as it is: printable, and with no `##[`."""
    quoted = json.dumps(text, ensure_ascii=False).replace("##[", "#\\u0023[")
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def names(items: Iterable[str], limit: int = 12) -> str:
    """Return `a, b and 3 more`."""
    quoted = [quote(item) for item in items]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more or "none"


def dims(values: Iterable[object]) -> str:
    """Return `[1, 3, 224, 224]`."""
    return f"[{', '.join(map(str, values))}]"


def named_dims(shapes: Mapping[str, Iterable[object]]) -> str:
    """Return `ids [1, 8], mask [1, 8]`."""
    return ", ".join(f"{quote(name)} {dims(sizes)}" for name, sizes in shapes.items())


def trtexec_shape(name: str, sizes: Iterable[object]) -> str:
    """Return `images:1x3x224x224`."""
    if "," in name or "'" in name:
        name = f"'{name}'"
    return f"{name}:{'x'.join(map(str, sizes)) or 'scalar'}"


def count(number: int, noun: str) -> str:
    """Return `1 profile` or `2 profiles`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return `Did you mean x?`, or the choices when none is close."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    if close:
        return f"Did you mean {quote(folded[close[0]])}?"
    return f"The choices are: {names(folded.values())}."


def matching_key(name: str, keys: Collection[str]) -> str | None:
    """Return the key that is `name`, or else the first that fits it by one `*`, as in trtexec."""
    if name in keys:
        return name
    patterns = (key for key in keys if key.count("*") == 1)
    return next(
        (k for k in patterns if re.fullmatch(re.escape(k).replace(r"\*", ".*"), name)), None
    )
