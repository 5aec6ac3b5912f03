"""The values of a script's variables, where the script leaves no doubt about them.

That is so for one that it assigns exactly once, and after the last file that it takes in.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

MAX_VALUE = 1 << 14
_CHANGING = ("RANDOM", "SECONDS", "PWD", "OLDPWD", "REPLY")
_MAKE = re.compile(r"^(?:export )?(\w+) *(?:[:?]?=) *([^#]*?)\s*(?:#.*)?$")
_SHELL = re.compile(r"""(?<![^\s;])(\w+)=("[^"]*"|'[^']*'|\([^()]*\)|[^\s"';&|]*)(?![^\s;&])""")
_DOCKER = re.compile(r"^ENV +(\w+) +(.*?)\s*$")
_ANY = re.compile(
    r"(?<![\w{$-])(\w+)(?:\[.*?\])? *[:?+!]?=|\b(?:for|read(?: -\w+)*|unset|ENV) +(\w+)(?![\w=])"
)
_TAKES_IN = re.compile(r"(?:^|[;&] )\s*(?:source|\.|call|-?include) (?!.*activate)")
_OVERRIDABLE = re.compile(r"\w+ *\?=")
_USE = re.compile(
    r'"\$\{(\w+)\[@\]\}"|\$(\w+)|\$[{(](\w+)(?:\[[@*]\]|:?[-=]([^})$]*))?[})]|%(\w+)%'
)
_FUNCTION = re.compile(
    r"(?m)^([ \t]*)(?:function +([\w-]+)|([\w-]+) *\(\))(?:.*; *\}|[\s\S]*?(?:^\1\}|\Z))"
)
_CALL = re.compile(
    r'(?m)(?:^|[;&|]|\b(?:then|else|do) )(?=[ \t]*([\w-]+)[ \t]+(?!"\$@"[ \t]*$)[^\s;&|>#({])'
)


def hide_arguments(script: str) -> str:
    """Take away the defaults of a function's arguments, if some call gives it any."""
    called = set(_CALL.findall(script))

    def hidden(function: re.Match[str]) -> str:
        if (function[2] or function[3]) not in called:
            return function[0]
        return re.sub(r"\$\{(\d+):?[-=][^}$\n]*\}", r"${\1}", function[0]).replace('"$@"', "$@")

    return _FUNCTION.sub(hidden, script)


class Variables:
    def __init__(self, lines: Sequence[str], *, of_make: bool) -> None:
        taken_in = [index for index, line in enumerate(lines) if _TAKES_IN.search(line)]
        self._has_defaults = not taken_in
        self._assigned = Counter("".join(names) for line in lines for names in _ANY.findall(line))
        self._values: dict[str, str] = {}
        for line in lines[max(taken_in, default=0) :]:
            found = (
                _MAKE.findall(line) if of_make else _DOCKER.findall(line) or _SHELL.findall(line)
            )
            for name, value in [] if taken_in and _OVERRIDABLE.match(line) else found:
                if self._assigned.pop(name, 0) == 1:  # Its value may hold its own default.
                    bare = value if of_make else re.sub(r"""^["'(](.*)["')]$""", r"\1", value)
                    self._values[name] = self.filled(bare)
                self._assigned[name] = 2

    def is_constant(self, text: str) -> bool:
        """Return whether what `filled` has left open is the same all through the script."""

        def without_inherited(use: re.Match[str]) -> str:
            name = use[1] or use[2] or use[3] or use[5]
            inherited = name.isupper() and not self._assigned[name] and name not in _CHANGING
            return "" if inherited else use[0]

        return not re.search(r"[$%`]", _USE.sub(without_inherited, text))

    def filled(self, text: str) -> str:
        def value(use: re.Match[str]) -> str:
            name = use[1] or use[2] or use[3] or use[5]
            known = self._values.get(name)
            if use[4] is not None:  # If the script also assigns it, that may be under a condition.
                known = use[4] if self._has_defaults and not self._assigned[name] else None
            return use[0] if known is None or len(known) > MAX_VALUE else known

        return _USE.sub(value, text)
