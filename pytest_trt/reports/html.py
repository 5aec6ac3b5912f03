"""A report as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from pytest_trt.facts.costs import Measurement, amount
from pytest_trt.facts.findings import CheckResult, Finding, ModelReport, Report
from pytest_trt.facts.snapshot import BuilderSettings, Snapshot, TensorContract
from pytest_trt.facts.text import count, dims
from pytest_trt.reports.charts import charts
from pytest_trt.reports.matrix import Matrix, verdicts
from pytest_trt.reports.text import gaps_by_cause, printable
from pytest_trt.rules.budget import is_over
from pytest_trt.rules.contract.pairing import pair_tensors

MAX_FINDINGS = 500
MAX_ROWS = 100  # Of a model's tensors, and of its ranges. What has changed comes first.
_OPEN_MODELS = 5

_Span = tuple[int, int, int]


@dataclass(frozen=True)
class _Binding:
    old: TensorContract | None
    new: TensorContract | None
    places: tuple[int | None, int | None]

    @property
    def changed(self) -> bool:
        if self.old is None or self.new is None:
            return True
        sides = [(*_words(t), t.name) for t in (self.old, self.new)]
        return sides[0] != sides[1] or self.places[0] != self.places[1]


@dataclass(frozen=True)
class _Bars:
    """One axis of an input in one profile: its min, opt and max, before and now."""

    tensor: str
    axis: int
    profile: int
    old: _Span | None
    new: _Span | None
    top: int  # The end of the scale, which the axis has in all profiles.


@dataclass
class _Section:
    model: ModelReport
    verdict: str
    checks: list[CheckResult] = field(default_factory=list)
    figures: list[Measurement] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.old = self.model.snapshot
        self.new = self.model.bindings.contract if self.model.bindings else None
        rows = list(_bindings(self.old, self.new))
        bars = [bar for row in rows for bar in _bars(row, self.old, self.new)]
        self.left_out = max(len(rows) - MAX_ROWS, 0) + max(len(bars) - MAX_ROWS, 0)
        if len(rows) > MAX_ROWS:
            rows.sort(key=lambda row: not row.changed)
        if len(bars) > MAX_ROWS:
            bars.sort(key=lambda bar: bar.old == bar.new)
        self.bindings, self.bars = rows[:MAX_ROWS], bars[:MAX_ROWS]
        now = self.model.builder_config.settings if self.model.builder_config else {}
        was = (
            now if self.old is None or self.old.builder_config is None else self.old.builder_config
        )
        self.settings = [(key, _setting(was, key), _setting(now, key)) for key in was | now]


def _setting(settings: BuilderSettings, key: str) -> str:
    value = settings.get(key, "the default")
    if isinstance(value, int):
        return f"{value:,}"
    return value if isinstance(value, str) else ", ".join(value)


def _words(tensor: TensorContract) -> list[str]:
    formats = tensor.format if isinstance(tensor.format, str) else "/".join(tensor.format)
    marks = {
        formats: formats != "LINEAR",
        "on the host": tensor.location == "HOST",
        "shape tensor": tensor.shape_tensor,
        "aliased": tensor.aliases,
    }
    return [tensor.mode.lower(), tensor.dtype, dims(tensor.shape), *filter(marks.get, marks)]


def _bindings(old: Snapshot | None, new: Snapshot | None) -> Iterator[_Binding]:
    pairs = pair_tensors(old, new) if old and new else {}
    before = {
        pairs[t.name].name: (i, t)
        for i, t in enumerate(old.tensors if old else ())
        if t.name in pairs
    }
    for index, tensor in enumerate(new.tensors if new else ()):
        place, was = before.get(tensor.name, (None, None))
        yield _Binding(was, tensor, (place, index))
    for index, tensor in enumerate(old.tensors if old else ()):
        if tensor.name not in pairs:
            yield _Binding(tensor, None, (index, None))


def _bars(row: _Binding, old: Snapshot | None, new: Snapshot | None) -> Iterator[_Bars]:
    def spans(tensor: TensorContract | None, of: Snapshot | None) -> dict[tuple[int, int], _Span]:
        if tensor is None or of is None or tensor.mode != "INPUT":
            return {}
        ranges = map(tensor.range, range(of.profile_count))
        return {
            (profile, axis): span
            for profile, each in enumerate(ranges)
            for axis, span in enumerate(zip(each.min, each.opt, each.max, strict=False))
        }

    before, now, tensor = spans(row.old, old), spans(row.new, new), row.new or row.old
    moving = {axis for side in (before, now) for (_, axis), s in side.items() if s[0] != s[2]}
    tops = {
        axis: max(1, *(s[2] for side in (before, now) for (_, a), s in side.items() if a == axis))
        for axis in moving
    }
    for profile, axis in sorted(before.keys() | now.keys()):
        if axis in moving and tensor is not None:
            yield _Bars(
                tensor.name,
                axis,
                profile,
                before.get((profile, axis)),
                now.get((profile, axis)),
                tops[axis],
            )


def _text(value: object) -> object:
    """Control characters would vanish, or reorder what follows them."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, value.split("\n")))


def render_html(report: Report) -> str:
    judged = verdicts(report)
    sections = {model.id: _Section(model, judged[model.id]) for model in report.models}
    for check in report.checks:
        if section := sections.get(check.id.partition("::")[0]):
            section.checks.append(check)
    for figure in (figure for figure in report.measurements if figure.file in sections):
        sections[figure.file].figures.append(figure)
    ordered = sorted(
        sections.values(), key=lambda s: ("failed", "incomplete", "passed").index(s.verdict)
    )
    findings: list[Finding] = sorted(
        report.findings, key=lambda f: ("error", "warning", "info").index(f.level)
    )
    machines: dict[str, list[ModelReport]] = defaultdict(list)
    for model in (model for model in report.models if model.library):
        machines[model.machine].append(model)
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_text,
    )
    environment.globals.update(
        amount=amount, charts=charts, count=count, is_over=is_over, words=_words
    )
    source, style = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.css")
    )
    return environment.from_string(source).render(
        style=style,
        report=report,
        levels=Counter(finding.level for finding in findings),
        outcomes=Counter(check.outcome for check in report.checks),
        findings=findings[:MAX_FINDINGS],
        gaps=gaps_by_cause(report.not_verified),
        reasons={gap.check: gap.reason for gap in report.not_verified},
        matrix=Matrix(report),
        sections=ordered,
        opened=[s for s in ordered if s.verdict == "failed" or len(ordered) == 1][:_OPEN_MODELS],
        anchors={s.model.name: index for index, s in reversed(list(enumerate(ordered)))},
        machines=machines,
    )
