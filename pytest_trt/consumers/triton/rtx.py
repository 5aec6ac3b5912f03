"""Triton's TensorRT backend is linked to full TensorRT, and loads no plan of TensorRT-RTX."""

from __future__ import annotations

from pytest_trt.facts.captured import FileFacts
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.rules.table import RULES


def judge_plan(label: str, facts: FileFacts) -> list[Finding]:
    if not facts.rtx:
        return []
    message = f"{quote(label)} is a plan of TensorRT-RTX, which Triton cannot load."
    return [RULES["triton-rtx-plan"].finding(message)]


def refuse_saving(label: str) -> Finding:
    """Return the finding for an engine of TensorRT-RTX that is to be saved into a repository."""
    return RULES["triton-rtx-plan"].finding(
        f"The engine was built by TensorRT-RTX, and Triton could not load it as {quote(label)}.",
        remedy="Build with the TensorRT release of your Triton. "
        "To check only the contract here, do not save the engine into the repository.",
    )
