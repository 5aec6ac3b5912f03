"""A pipeline: models that feed each other."""

from __future__ import annotations

import re
from typing import Annotated

from msgspec import Meta

from pytest_trt.facts.base import Record
from pytest_trt.facts.text import quote

_END = r"\s*([^:]+?)\s*:\s*(.+?)\s*"


class PipelineLink(Record, frozen=True):
    """One model's output, as another's input. A `*` stands for the same text in both names."""

    producer: str
    output: str
    consumer: str
    input: str

    @classmethod
    def parse(cls, text: str) -> PipelineLink:
        """Read `encoder:hidden -> decoder:context`, or raise a ValueError."""
        ends = [re.fullmatch(_END, end) for end in text.split("->")]
        if len(ends) != 2 or not (ends[0] and ends[1]):
            raise ValueError(f'{text!r} is not of the form "MODEL:OUTPUT -> MODEL:INPUT".')
        link = cls(*ends[0].groups(), *ends[1].groups())
        if not link.output.count("*") == link.input.count("*") <= 1:
            raise ValueError(f"{text!r} needs one * in both tensors' names, or in neither.")
        return link

    def __str__(self) -> str:
        return " -> ".join(
            f"{quote(model)}:{tensor if tensor.isprintable() else quote(tensor)}"
            for model, tensor in ((self.producer, self.output), (self.consumer, self.input))
        )


class Pipeline(Record, frozen=True):
    """`steps` is how often a model with a link to itself has to be able to run."""

    links: Annotated[tuple[str, ...], Meta(min_length=1)]
    steps: Annotated[int, Meta(ge=1)] | None = None

    def parsed(self) -> list[PipelineLink]:
        return list(dict.fromkeys(map(PipelineLink.parse, self.links)))

    def models(self) -> list[str]:
        """Return the models, each after those that feed it, as far as no cycle prevents that."""
        links, done = self.parsed(), list[str]()
        waiting = list(dict.fromkeys(m for link in links for m in (link.producer, link.consumer)))
        while waiting:
            fed = {x.consumer for x in links if x.producer != x.consumer and x.producer in waiting}
            done.append(next((model for model in waiting if model not in fed), waiting[0]))
            waiting.remove(done[-1])
        return done
