"""What was typed on the command line, as opposed to what addopts or a hook has added to it.

Whoever edits addopts for their unit tests does not mean to change the gate, and nobody who reads
the workflow would see it. So whatever narrows or approves has to be typed.
"""

from __future__ import annotations

from argparse import Namespace

import pytest

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import quote
from pytest_trt.gate import Gate

NOT_TYPED = "is set by addopts, PYTEST_ADDOPTS or a hook, and not on the command line"
_TYPED = pytest.StashKey[Namespace]()


def typed(config: pytest.Config) -> Namespace:
    """Return the options as the command line alone sets them."""
    if _TYPED not in config.stash:
        parser = config._parser.optparser
        for action in parser._actions:  # addopts may hold one that a conftest.py requires.
            action.required = False
        option, rest = parser.parse_known_args(list(map(str, config.invocation_params.args)))
        option.file_or_dir = [*option.file_or_dir, *rest]
        if getattr(option, "stepwise_skip", False) or getattr(option, "stepwise_reset", False):
            option.stepwise = True  # pytest does the same.
        config.stash[_TYPED] = option
    return config.stash[_TYPED]


def is_added(config: pytest.Config, name: str) -> bool:
    """Return whether an option has another value than the command line gives it."""
    return getattr(config.option, name, None) != getattr(typed(config), name, None)


def refuse_added_options(config: pytest.Config, gate: Gate) -> None:
    """Refuse those of our own options that would silently weaken every run."""
    option = config.option
    effects = {
        "trt_update": "Every run would approve its own breaks.",
        "trt_shapes": "Every sweep would run only that shape.",
    }
    if option.trt:
        effects["trt_model"] = "--trt would leave out the other models."
    for session in gate.sessions.values() if option.trt_build is not None else ():
        if session.model.source == "onnx" and (session.settings.build or session.settings.script):
            name = quote(session.name)
            effects["trt_build"] = f"{name} would not be built as its settings say."
    for name, effect in effects.items():
        if getattr(option, name) not in (None, False) and is_added(config, name):
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(
                f"{flag} {NOT_TYPED}. {effect} Remove it, and type it when you need it."
            )
