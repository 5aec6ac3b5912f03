"""Settings that the server accepts and then crashes on, which takes all its models down."""

from __future__ import annotations

import re

from pytest_trt.consumers.triton.config import Config, Faults
from pytest_trt.facts.text import quote


def crash_faults(config: Config) -> Faults:
    for key in sorted(config.metric_tags):
        # Triton puts a _ in front, and Prometheus reserves the names that start with two.
        if not re.fullmatch(r"(?!_)\w*", key, re.ASCII):
            problem = f"the metric tag {quote(key)} is no Prometheus label, and crashes the server."
            remedy = "Use only letters, digits and _, with no _ in front."
            yield ("metric_tags", key), problem, remedy
    if config.model_repository_agents and not config.model_repository_agents.agents:
        problem = "model_repository_agents lists no agent, which crashes the server."
        yield ("model_repository_agents",), problem, "Take it out."
