"""The charts of a finding, as the coordinates of an SVG picture."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_trt.facts.findings import Excerpt, Finding, NodeError
from pytest_trt.facts.text import dims

_NAME = 50  # The characters of a node's name that an axis has room for.
_Dot = tuple[float, float, str]


@dataclass(frozen=True)
class _Series:
    kind: str  # A class of the style sheet.
    label: str
    path: str = ""
    dots: Sequence[_Dot] = ()


@dataclass
class Chart:
    """Values from `low` to `high`, at places from 0 to `last`. `ends` name those two."""

    title: str
    ends: tuple[str, str]
    last: float
    low: float
    high: float
    label: Callable[[float], str] = "{:.4g}".format
    series: list[_Series] = field(default_factory=list)
    width, height, left = 800, 150, 72

    def at(self, place: float, value: float) -> tuple[float, float]:
        across = place / self.last if self.last else 0.5
        up = (
            (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)
            if self.high > self.low
            else 0.5
        )
        x = self.left + 6 + across * (self.width - self.left - 12)
        return round(x, 1), round(8 + (1 - min(max(up, 0), 1)) * (self.height - 32), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = dict.fromkeys((self.low, self.low / 2 + self.high / 2, self.high))
        return [(self.at(0, value)[1], self.label(value)) for value in values]

    def line(self, points: Iterable[tuple[float, float]]) -> str:
        joined = "L".join("{} {}".format(*self.at(*point)) for point in points)
        return joined and f"M{joined}"

    def band(self, label: str, spans: Sequence[tuple[float, float, float]]) -> None:
        """Shade from a low to a high value at each place."""
        outline = [(p, high) for p, _, high in spans] + [(p, low) for p, low, _ in spans[::-1]]
        self.series.append(_Series("band", label, self.line(outline) + "Z" if spans else ""))

    def dots(self, kind: str, label: str, points: Iterable[_Dot]) -> None:
        if dots := [(*self.at(place, value), text) for place, value, text in points]:
            self.series.append(_Series(kind, label, dots=dots))


def charts(finding: Finding) -> Iterator[Chart]:
    if finding.excerpt:
        yield from _values(finding.excerpt)
    if finding.nodes:
        yield _nodes(finding.nodes)


def _values(excerpt: Excerpt) -> Iterator[Chart]:
    rows = list(enumerate(zip(excerpt.expected, excerpt.actual, excerpt.allowed, strict=False)))
    known = [(i, e, a, d) for i, (e, a, d) in rows if e is not None and a is not None]
    ends, last = (f"element {dims(excerpt.first)}", f"{len(rows) - 1} further on"), len(rows) - 1
    values = [value for _, row in rows for value in row[:2] if value is not None]
    chart = Chart(
        "Around the worst element", ends, last, min(values, default=0), max(values, default=0)
    )
    expected = chart.line((i, e) for i, (e, _, _) in rows if e is not None)
    chart.series.append(_Series("expected", "expected", expected))
    chart.dots("actual", "actual", ((i, a, f"{a:.7g}, not {e:.7g}") for i, e, a, _ in known))
    lost = [(i, chart.high, "no number") for i, (e, a, _) in rows if a is None and e is not None]
    chart.dots("wrong", "not finite or not compared", lost)
    yield chart
    # At the scale of the values, an error of a percent would not show.
    reach = max((max(abs(a - e), d or 0) for _, e, a, d in known), default=0)
    chart = Chart("Actual minus expected", ends, last, -reach, reach)
    chart.band(
        "tolerance", [(i, *((-reach, reach) if d is None else (-d, d))) for i, _, _, d in known]
    )
    errors = [(i, a - e, f"{a - e:.3g}", d is None or abs(a - e) <= d) for i, e, a, d in known]
    chart.dots("actual", "inside", (row[:3] for row in errors if row[3]))
    chart.dots("wrong", "outside", (row[:3] for row in errors if not row[3]))
    chart.dots("wrong", "", ((i, reach, text) for i, _, text in lost))
    if known:
        yield chart


def _nodes(nodes: Sequence[NodeError]) -> Chart:
    """The scale is logarithmic, and what is not finite lies at its top."""
    powers = {n: math.log10(max(n.error, 0.01)) for n in nodes if n.error is not None}
    high, first = math.ceil(max((1, *powers.values()))), nodes[0].position
    title = "The error after each node that was looked at, as a multiple of its limit"
    ends = nodes[0].node[-_NAME:], nodes[-1].node[-_NAME:]
    chart = Chart(
        title, ends, nodes[-1].position - first, -2, high, lambda power: f"{10**power:.2g}"
    )
    chart.band("allowed", [(0, -2, 0), (chart.last, -2, 0)])
    dots = [(n.position - first, powers.get(n, high), f"{n.node}: {_error(n)}") for n in nodes]
    chart.series.append(_Series("expected", "", chart.line(dot[:2] for dot in dots)))
    chart.dots("actual", "right", (dot for dot in dots if dot[1] <= 0))
    wrong = [dot for dot in dots if dot[1] > 0]
    chart.dots("wrong", f"wrong, from {wrong[0][2]}" if wrong else "", wrong)
    return chart


def _error(node: NodeError) -> str:
    return "not finite" if node.error is None else f"{node.error:.3g}"
