"""What an ONNX model does with its inputs, and the values that are chosen for them."""

from __future__ import annotations

from typing import Literal

from pytest_trt.facts.base import Record
from pytest_trt.facts.text import dims, quote

InputRole = Literal[
    "index",  # Into a table of weights.
    "place",  # An index into something that the request supplies or computes.
    "slot",  # Where something is written, so each has to differ.
    "mask",  # Something selects by it.
    "flag",  # It is tested or summed, as a mask may be.
    "length",  # It is compared with the positions along an axis.
    "angle",  # Its sine or cosine is taken.
    "divisor",  # Zero or a negative value would be a poor one.
    "share",  # A score or a coordinate, from 0 to 1.
    "factor",  # It scales or limits another input's data.
    "number",  # Any other layer reads it.
]


class Axis(Record, frozen=True):
    input: str
    index: int

    def __str__(self) -> str:
        return f"axis {self.index} of {quote(self.input)}"


class Use(Record, frozen=True, omit_defaults=True):
    """What the nodes behind one input do with it. The first layer gets `scale * x + shift`."""

    reaches: Literal["values", "shape", "nothing"]  # What the outputs depend on.
    roles: tuple[InputRole, ...] = ()
    scale: float = 1
    shift: float = 0
    reach: float | None = None  # The largest size that it is quantized for.
    indices: tuple[int, int] | None = None  # The least and the greatest that all its tables have.
    keeps: int | None = None  # Of a mask: the value that does not hide an element.
    columns: tuple[int, ...] = ()  # The greatest index of each, if they have tables of their own.
    along: Axis | None = None  # The input's axis that it indexes or counts along, where known.
    equals: tuple[int, ...] = ()  # The whole numbers that it is compared with.
    steps: int | None = None  # Of a length: how many positions it is compared with, if fixed.


class Values(Record, frozen=True, omit_defaults=True):
    """How to fill an input of any shape. Golden files store this, so a kind never changes.

    - `noise`: from `low` to `high`, in patches.
    - `whole`: whole numbers from `low` to `high`, or to each column's entry in `highs`, or indices
      into `axis`. Rows end in `padding`, if there is one.
    - `mask`: `high` for a token, and `low` for padding. `axis` has the tokens that follow a cache.
    - `positions`: rising, up to `high` if that is not 0. `axis` has the cache and the new tokens.
    - `lengths`: up to the size of `axis`. With `full`, the first row has all of it.
    - `places`: distinct indices into `axis` or, with none, up to `high`.
    """

    kind: Literal["noise", "whole", "mask", "positions", "lengths", "places"]
    low: float = 0
    high: float = 0
    axis: Axis | None = None
    highs: tuple[int, ...] = ()
    padding: int | None = None
    full: bool = False
    other: bool = False  # Other values of the same kind.

    def __str__(self) -> str:
        span = f"from {self.low:.10g} to {self.high:.10g}"
        if self.kind == "whole" and (self.axis or self.highs):
            return f"indices into {self.axis}" if self.axis else f"columns up to {dims(self.highs)}"
        return {
            "noise": f"noise {span}",
            "whole": f"whole numbers {span}" if self.low < self.high else f"all {self.low:g}",
            "mask": f"a mask, with {self.low:g} for padding",
            "positions": "positions",
            "lengths": f"lengths along {self.axis}",
            "places": f"distinct indices {f'into {self.axis}' if self.axis else span}",
        }[self.kind]


class Choice(Record, frozen=True):
    """The values for a model's inputs. An input that has none here gets safe ones."""

    values: dict[str, Values] = {}  # noqa: RUF012
    ignored: tuple[str, ...] = ()  # Inputs that no output is computed from.
    idle: tuple[str, ...] = ()  # Other inputs whose values made no difference.
    masked: tuple[str, ...] = ()  # Outputs that the model itself sets to -inf at padding.
