"""The manual: each page's commands and snippets run in their order, and its tables are whole."""

import functools
import json
import re
import shutil
import sys

import msgspec
import numpy as np
import pytest
from support import machine, zoo
from support.plans import ROOT, SHARED
from support.replay import stand_in
from support.shell import shell
from support.wrapping import engine_entries, torchscript

import pytest_trt
from pytest_trt.settings.project import ModelSettings, load_project

DOCS = ROOT / "docs"
PAGES = {name: ROOT / name for name in ("README.md", "CHANGELOG.md")}
PAGES |= {path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))}
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
REFERENCE = [name for name in PAGES if name.startswith("reference/")]
GUIDES = ["README.md", "tutorial.md", "ci.md", "outputs.md", "builds.md", "serving.md", "python.md"]
GUIDES += ["shipping.md", "upgrading.md"]
ON_A_GPU = ["README.md", "outputs.md", "builds.md", "python.md", "shipping.md"]
EXAMPLES = {"tutorial.md": "quickstart", "serving.md": "serving"}
DETECTOR = zoo.Spec(
    "(float[N,3,640,640] images) => (float[N,3,1,1] scores)"
    " { means = GlobalAveragePool(images) scores = Sigmoid(means) }",
    zoo.shapes(*(f"images:{batch}x3x640x640" for batch in (1, 2, 16))),
)
TRACKER = zoo.Spec("(float[N,3,1,1] scores) => (float[N,3,1,1] tracks) { tracks = Relu(scores) }")


def blocks(page):
    """Return each block's language and text, and the feature of TensorRT that it needs."""
    found = re.findall(r"(?ms)^(?:<!-- needs: ([^\n]*) -->\n)?```(\w+)\n(.*?)^```", TEXT[page])
    return [(language, text, needs) for needs, language, text in found]


def merged(old, new):
    both = (key for key in old.keys() & new.keys() if isinstance(new[key], dict))
    return old | new | {key: merged(old[key], new[key]) for key in both}


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value) if isinstance(value, str | bool) else str(value)


class Reader:
    """Follows a page in one folder. With no GPU, an engine file is a recorded one."""

    def __init__(self, folder, page, gpu, git):
        self._folder, self._gpu, self._git = folder, gpu, git
        # The tutorial is for a machine with no GPU, and has to work exactly as it is written.
        self._options = "" if gpu or page == "tutorial.md" else "--trt-gpu=optional"
        self._settings, self._output = {}, ""

    def sh(self, text):
        for line in text.splitlines():
            if line.startswith("pip "):  # test_adoption.py runs those.
                continue
            plugins = "pytest_trt.plugin,xdist.plugin"
            plugins += ",support.replay" if "--trt-engine" in line and not self._gpu else ""
            variables = {"PYTEST_PLUGINS": plugins, "PYTEST_ADDOPTS": self._options}
            self._output = shell(line, self._folder, int(line.endswith("# fails")), **variables)

    def toml(self, text):
        """Add the settings to the earlier ones, record what they need, and call that released."""
        table = msgspec.toml.decode(text)
        self._settings = merged(self._settings, table.get("tool", {}).get("pytest-trt", table))
        lines = (f"{key} = {as_toml(value)}\n" for key, value in self._settings.items())
        (self._folder / "pytest-trt.toml").write_text("".join(lines))
        can_update = self._gpu or all(
            {"onnx", "command"} & model.keys() for model in self._settings["models"].values()
        )
        optional = "" if self._gpu else "--trt-gpu=optional"
        self.sh(f"pytest --trt {optional} {'--trt-update' if can_update else ''}")
        if (self._folder / ".git").exists():
            self._git.commit()
            self._git("update-ref", "refs/remotes/origin/main", "HEAD")

    def python(self, text):
        name = "conftest.py" if "def pytest_" in text else "test_it.py"
        (self._folder / name).write_text(text)
        self.sh("pytest --trt -k test_it" if name == "test_it.py" else "pytest --trt --trt-only")

    def text(self, text):
        assert text in self._output

    def yaml(self, text):
        inputs = re.findall(r"(?m)^    (\w+):", text)
        assert inputs
        assert all(f"\n  {name}:\n" in (ROOT / "action.yml").read_text() for name in inputs)


@pytest.mark.builder
@pytest.mark.parametrize(
    ("page", "gpu"),
    [(page, False) for page in GUIDES]
    + [pytest.param(page, True, marks=pytest.mark.gpu) for page in ON_A_GPU],
)
def test_a_page_works_as_it_is_written(pytester, git, page, gpu):
    folder = pytester.path
    reader = Reader(folder, page, gpu, git)
    if page in EXAMPLES:
        shutil.copytree(ROOT / "examples" / EXAMPLES[page], folder, dirs_exist_ok=True)
        shutil.rmtree(folder / "story", ignore_errors=True)
        shell(f"{sys.executable} export.py", folder)
    else:
        DETECTOR.save(folder / "detector.onnx"), TRACKER.save(folder / "tracker.onnx")
        cat = np.random.default_rng(0).random((1, 3, 640, 640), "f")
        np.savez(pytester.mkdir("samples") / "cat.npz", images=cat)
    if page == "README.md":
        plan = folder / "detector.engine"
        DETECTOR.build(plan) if gpu else stand_in(plan, "relu")
        (spec := DETECTOR if gpu else zoo.HEALTHY["relu"]).save(folder / "detector.onnx")
        line = f"trtexec --onnx=detector.onnx --saveEngine=detector.engine {spec.flags}"
        (folder / "export.py").write_text(f"import os\nos.system({line!r})")
        (folder / "tracker.onnx").unlink()
    if page == "shipping.md":
        plan = (
            zoo.HEALTHY["relu"].build(folder / "plan") if gpu else stand_in(folder / "plan", "relu")
        )
        (folder / "encoder.ts").write_bytes(torchscript(engine_entries(plan.read_bytes())))
    if page == "ci.md":
        git("init", "-b", "main"), git("remote", "add", "origin", ".")
        stand_in(folder / "engines/encoder.engine", "relu")
        reader.sh("pytest --trt-engine=engines --trt-update")
    for language, text, needs in blocks(page):
        possible = not needs or (gpu and machine.provides(machine.installed(), needs))
        if possible and (page, language) != ("README.md", "text"):
            getattr(reader, language)(text)


@pytest.mark.builder
def test_the_readmes_failure_is_a_real_one(pytester, gate):
    DETECTOR.save(pytester.path / "detector.onnx")
    options = ("--trt-onnx=detector.onnx", "--trt-gpu=optional")
    gate(*options, f"--trt-build={DETECTOR.flags}", "--trt-update")
    narrowed = DETECTOR.flags.replace(":16x", ":8x")
    (failure,) = (text for language, text, _ in blocks("README.md") if language == "text")
    assert failure in gate(*options, f"--trt-build={narrowed}").output


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES])
def test_other_pages_have_only_valid_settings_and_benchmarks_as_snippets(page, tmp_path):
    for language, text, _ in blocks(page):
        if language == "toml":
            (tmp_path / "pyproject.toml").write_text(text)
            assert load_project(tmp_path).file == tmp_path / "pyproject.toml"
        elif language != "text":
            scripts = re.findall(r"(?m)^python (benchmarks/[\w/]+\.py)", text)
            assert len(scripts) == len(text.splitlines())
            assert [script for script in scripts if not (ROOT / script).exists()] == []


def test_the_readme_is_short():
    assert len(TEXT["README.md"].split()) < 600


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_at_most_4000_words(page):
    assert len(TEXT[page].split()) <= 4000, "split it by what a reader looks up"


def links(path):
    """Return the file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8"))
    return [((path.parent / file if file else path).resolve(), anchor) for file, anchor in found]


@pytest.mark.parametrize(
    "path",
    [*PAGES.values(), *sorted(ROOT.glob("examples/*/README.md"))],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(path):
    for target, anchor in links(path):
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


@pytest.mark.parametrize("page", [page for page in PAGES if not page.endswith("README.md")])
def test_a_page_is_listed_in_its_index(page):
    index = PAGES["reference/README.md" if page in REFERENCE else "README.md"]
    assert (PAGES[page].resolve(), "") in links(index)


@pytest.mark.parametrize(
    ("record", "page"),
    [
        (ModelSettings, "reference/configuration.md"),
        (pytest_trt.BuildOptions, "reference/python.md"),
    ],
)
def test_the_reference_has_every_key(record, page):
    keys = [field.encode_name for field in msgspec.structs.fields(record)]
    assert [key for key in keys if f"`{key}`" not in TEXT[page]] == []


def test_the_reference_lists_exactly_the_exported_names():
    table = TEXT["reference/python.md"].partition("## Exported names")[2].partition("\n## ")[0]
    first_cells = re.findall(r"(?m)^\| (.*?) \|", table)
    listed = re.findall(r"`(\w+)`", " ".join(first_cells))
    assert sorted(listed) == sorted(pytest_trt.__all__)


def api_table():
    text = TEXT["reference/dotnet-names.md"]
    return re.findall(r"^\| ([\w, ]+) \| `([\w.]+)(?:\(.*\))?`", text, re.MULTILINE)


def test_every_python_name_in_the_api_table_resolves():
    assert len(api_table()) > 20
    for _, name in api_table():
        functools.reduce(getattr, name.split("."), pytest_trt)


@pytest.mark.parametrize(
    "page",
    [
        "binding-report",
        "context-diagnostics",
        "builder-config-snapshot",
        "timing-cache",
        "algorithm-cache-writer",
    ],
)
def test_the_api_table_has_every_member(page):
    path = SHARED / f"reference/requirements/{page}.txt"
    if not path.exists():
        pytest.skip("the API pages are not here")
    text = path.read_text("utf-8")
    required = re.findall(r"^public (?!sealed).*?(\w+)(?:\(| \{| =)", text, re.MULTILINE)
    required += re.findall(r"AlgorithmCacheWriter::(\w+)", text)
    assert len(required) > 3
    assert set(required) <= {member for row, _ in api_table() for member in row.split(", ")}
