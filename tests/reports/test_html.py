"""The HTML report, as Chromium shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import msgspec
import pytest
from msgspec.structs import replace
from support.replay import stand_in

from pytest_trt import Measurement, Report
from pytest_trt.facts.findings import Excerpt, NodeError
from pytest_trt.reports.html import render_html

MARKUP = (
    """"><img src=x onerror="document.title='hit'"><script>document.title='hit'</script>{{7*7}}"""
)
# A frame takes its colour scheme from the element that holds it.
FRAMES = """
<iframe src="report.html" style="color-scheme:light" width=1000></iframe>
<iframe src="report.html" style="color-scheme:dark" width=380></iframe>
<script>onload = () => { document.body.textContent = JSON.stringify([0, 1].map(index => {
  const page = frames[index].document, style = frames[index].getComputedStyle(page.body);
  page.querySelectorAll("details").forEach(each => each.open = true);
  return {
    title: page.title, text: page.body.innerText, ink: style.color, paper: style.backgroundColor,
    active: page.querySelectorAll("script, img, [onerror], [src], a:not([href^='#'])").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    charts: [...page.querySelectorAll("svg")].map(svg => {
      const frame = svg.getBoundingClientRect(), box = each => each.getBoundingClientRect();
      const band = svg.querySelector(".band path");
      const within = (dot, area) => box(dot).bottom > area.top && box(dot).top < area.bottom;
      return [...svg.querySelectorAll("circle")].map(dot => ({
        kind: dot.parentNode.getAttribute("class"), text: dot.textContent,
        shown: within(dot, frame) && box(dot).width > 0, inBand: !!band && within(dot, box(band)),
      }));
    }),
    bars: [...page.querySelectorAll(".bars i")]
      .map(bar => bar.offsetWidth / bar.parentNode.offsetWidth),
  };
})) }</script>
"""


@pytest.fixture
def report(pytester, gate):
    """Of an engine whose batch was 1..8 in the snapshot, and is 1..4."""
    stand_in(pytester.path / "m.engine", "relu")
    gate("--trt-engine=m.engine", "--trt-update", replay=True)
    stored = pytester.path / "trt-snapshots/m.json"
    stored.write_text(stored.read_text().replace("[4, 3]", "[8, 3]"))
    data = gate("--trt-engine=m.engine", "--trt-report=out/r.HTML", replay=True).data
    timed = Measurement("m.engine", "latency-p50", 3, "ms", 0.01, 2, 2.1, 0, "CUDA events")
    return replace(msgspec.convert(data, Report), measurements=(timed,))


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium")

    def look(report):
        (tmp_path / "report.html").write_text(render_html(report), encoding="utf-8")
        (tmp_path / "frames.html").write_text(FRAMES)
        command = [chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
        command += [
            f"--disable-{what}" for what in ("background-networking", "component-update", "sync")
        ]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += ["--allow-file-access-from-files"]
        command += [
            f"--user-data-dir={tmp_path / 'profile'}",
            "--dump-dom",
            tmp_path / "frames.html",
        ]
        page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", page, re.DOTALL)[1]))

    return look


def test_the_option_writes_it_and_a_run_that_ends_early_removes_it(pytester, gate, report):
    page = pytester.path / "out/r.HTML"
    assert "profile-narrowed" in page.read_text()
    assert not re.search(r"https?:|url\(|@import|<script", page.read_text())
    gate("--trt-engine=absent.engine", f"--trt-report={page}")
    assert not page.exists()


def test_light_and_dark_wide_and_narrow(report, browse):
    light, dark = browse(report)
    for view, sign in ((light, 1), (dark, -1)):
        paper, ink = (int(re.search(r"\d+", view[key])[0]) for key in ("paper", "ink"))
        assert sign * (paper - ink) > 180
        assert not view["overflows"]
    order = [
        "Failed",
        "profile-narrowed",
        "--maxShapes=x:8x3",
        "Snapshot",
        "1..8, opt 2",
        "1..4, opt 2",
    ]
    order += ["latency-p50", "2 ms", "3 ms ± 0.01 ms", "Environment", "Compute capability"]
    assert re.match(".*".join(map(re.escape, order)), light["text"], re.DOTALL)
    assert light["bars"] == pytest.approx([7 / 8, 3 / 8, 2 / 3, 1], abs=0.01)


def test_the_charts_of_a_wrong_answer_and_of_a_bisection(report, browse):
    excerpt = Excerpt((0, 4), (1, 2, 3, 4), (1.01, 2.5, None, 4), (0.05,) * 4)
    nodes = (NodeError("first", 0, 0.2), NodeError(MARKUP, 5, 40), NodeError("last", 9, None))
    finding = replace(report.findings[0], excerpt=excerpt, nodes=nodes)
    light, narrow = browse(replace(report, findings=(finding,)))
    values, errors, by_node = light["charts"]
    assert all(
        dot["shown"] for view in (light, narrow) for chart in view["charts"] for dot in chart
    )
    assert [dot["text"] for dot in values] == ["1.01, not 1", "2.5, not 2", "4, not 4", "no number"]
    assert "wrong, from " + MARKUP in light["text"]
    for chart in (errors, by_node):
        assert [dot["inBand"] for dot in chart] == [dot["kind"] == "actual" for dot in chart]
    assert [dot["text"] for dot in by_node] == ["first: 0.2", f"{MARKUP}: 40", "last: not finite"]
    assert (light["active"], narrow["overflows"]) == (0, False)


@pytest.mark.parametrize(
    "excerpt",
    [
        Excerpt((), (), (), ()),
        Excerpt((), (1,), (1,), (0,)),
        Excerpt((0,), (None, 1), (1, None), (None, None)),
        Excerpt((0,), (-3e38, 3e38), (3e38, 0), (None, 1)),
    ],
)
def test_any_excerpt_can_be_drawn(report, excerpt):
    page = render_html(replace(report, findings=(replace(report.findings[0], excerpt=excerpt),)))
    assert "<svg" in page
    assert not re.search(r"\b(nan|inf)\b", page)


@pytest.mark.parametrize(
    ("unit", "value", "is_red"),
    [("ms", 12, True), ("ms", 10.5, False), ("ms", 8, False), ("/s", 12, False), ("/s", 8, True)],
)
def test_a_bar_is_red_on_the_wrong_side_of_its_limit(report, unit, value, is_red):
    figure = replace(report.measurements[0], value=value, unit=unit, limit=10, noise=1)
    assert ('<i class="over"' in render_html(replace(report, measurements=(figure,)))) == is_red


def test_names_that_contain_markup_stay_text(report, browse):
    text = report.to_json()
    for plain in ('"x"', '"m"', "m.engine", "CUDA events", "NVIDIA", "trt-snapshots", "Rebuild"):
        inside = json.dumps(MARKUP + "\u202e")[1:-1]
        text = text.replace(plain, f'"{inside}"' if plain[0] == '"' else inside)
    view, narrow = browse(msgspec.json.decode(text, type=Report))
    assert (view["title"], view["active"], narrow["overflows"]) == ("pytest-trt: failed", 0, False)
    assert view["text"].count(MARKUP + "\\u202e") > 8


def test_two_hundred_models_stay_small_and_folded(report):
    def copies(records, field):
        return tuple(
            replace(record, **{field: f"{index}{getattr(record, field)}"})
            for index in range(200)
            for record in records
        )

    page = render_html(
        replace(report, models=copies(report.models, "id"), checks=copies(report.checks, "id"))
    )
    assert page.count('class="model"') == 200
    assert len(re.findall(r'class="model" id="[\w-]+" open', page)) == 5
    assert len(page) < 1 << 20
