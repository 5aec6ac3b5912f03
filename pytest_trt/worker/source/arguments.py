"""Which argument of the source model gets which input: by name, and the others in order."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from pytest_trt.facts.base import RunError
from pytest_trt.facts.text import names, quote

# For each input, a position or a keyword.
Places = Mapping[str, int | str]

ANY_IN_ORDER = (Parameter("args", Parameter.VAR_POSITIONAL),)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_ORDERED = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def parameters_of(function: Any) -> Sequence[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # It is written in C.
        return ANY_IN_ORDER


def place(parameters: Sequence[Parameter], inputs: Sequence[str]) -> dict[str, int | str]:
    """Return the place of each input. `inputs` are in the order of the export."""
    named = {each.name: each for each in parameters if each.kind not in _VARIADIC}
    kinds = {each.kind for each in parameters}
    ordered = [each.name for each in parameters if each.kind in _ORDERED]
    taken = {name: name for name in inputs if name in named}
    for name in inputs:  # With no `input_names`, PyTorch calls the argument `mask` "mask.1".
        if (stem := re.sub(r"\.\d+$", "", name)) in named and stem not in taken.values():
            taken[name] = stem
    places: dict[str, int | str] = {}
    for index, name in enumerate(inputs):
        if name in taken:
            continue
        free = [each for each in ordered if each not in taken.values()]
        needed = [each for each in free if named[each].default is Parameter.empty]
        its_own = [e for e in ordered[index : index + 1] if e in free and named[e].default is None]
        if found := needed or its_own or ([] if Parameter.VAR_KEYWORD in kinds else free):
            taken[name] = found[0]
        elif Parameter.VAR_KEYWORD in kinds:
            places[name] = name
        elif Parameter.VAR_POSITIONAL in kinds:
            places[name] = len(ordered) + len(places)
        else:
            raise RunError(f"It takes {names(named)}, and has no argument for {quote(name)}")
    in_order = any(isinstance(each, int) for each in places.values())
    for name, argument in taken.items():
        by_position = in_order or named[argument].kind is Parameter.POSITIONAL_ONLY
        places[name] = ordered.index(argument) if by_position and argument in ordered else argument
    return {name: places[name] for name in inputs}


def _argument(parameters: Sequence[Parameter], where: int | str) -> str:
    if isinstance(where, str):
        return where
    ordered = [each.name for each in parameters if each.kind in _ORDERED]
    return ordered[where] if where < len(ordered) else f"args[{where - len(ordered)}]"


def renamed(parameters: Sequence[Parameter], places: Places) -> dict[str, str]:
    """Return the argument of each input that has another name there."""
    given = {name: _argument(parameters, where) for name, where in places.items()}
    return {name: argument for name, argument in given.items() if argument != name}


def left_out(parameters: Sequence[Parameter], places: Places, *, required: bool) -> list[str]:
    """Return the arguments that get no input: those with no default, or else those with None."""
    given = {_argument(parameters, where) for where in places.values()}
    default = Parameter.empty if required else None
    plain = (each for each in parameters if each.kind not in _VARIADIC)
    return [each.name for each in plain if each.name not in given and each.default is default]


def describe(parameters: Sequence[Parameter], places: Places) -> str:
    other = renamed(parameters, places)
    words = [quote(name) + (f" as {other[name]}" if name in other else "") for name in places]
    return ", ".join(words) or "no arguments"


def call(function: Any, places: Places, values: Mapping[str, object]) -> object:
    ordered = sorted((where, name) for name, where in places.items() if isinstance(where, int))
    keywords = {where: values[name] for name, where in places.items() if isinstance(where, str)}
    return function(*(values[name] for _, name in ordered), **keywords)
