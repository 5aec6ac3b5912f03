"""The project's own files: generated ones, the wheel, the docs and the direction of imports."""

import ast
import functools
import re
import subprocess
import sys
import zipfile
from collections import Counter

import generate
import pytest
from support.plans import ROOT, SHARED
from support.replay import stand_in

import pytest_trt
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import releases

SOURCES = sorted((ROOT / "pytest_trt").rglob("*.py"))
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("path", "text"), generate.generated().items(), ids=lambda v: getattr(v, "name", "")
)
def test_generated_files_have_not_drifted(path, text):
    assert path.read_text(encoding="utf-8") == text, "run make generate"


def test_the_wheel_ships_the_schemas(tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
    ]
    subprocess.run(build, cwd=ROOT, check=True)
    shipped = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {f"pytest_trt/schemas/{name}.json" for name in generate.SCHEMAS} <= set(shipped)
    assert "pytest_trt/py.typed" in shipped


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


# Each may import only what stands before it.
LAYERS = [
    *("facts", "trtexec", "files", "settings", "rules", "reports", "consumers", "runtime"),
    *("worker", "selection", "engine", "checks", "evaluate", "gate", "assertions", "cli"),
    *("hookspecs", "plugin", "public", "__init__", "__main__"),
]


def test_imports_flow_one_way_and_only_the_runtime_touches_the_gpu():
    for path in SOURCES:
        layer = path.relative_to(ROOT / "pytest_trt").parts[0].removesuffix(".py")
        for module in imports(path):
            top, _, rest = module.partition(".")
            if top == "pytest_trt" and (other := rest.partition(".")[0]) in LAYERS:
                assert LAYERS.index(other) <= LAYERS.index(layer), (path, module)
            assert top not in ("cuda", "onnxruntime", *releases.MODULES) or layer == "runtime", path
            assert top != "pytest" or layer in ("plugin", "assertions"), path


def test_no_two_types_have_one_name():
    def names(path):
        for node in ast.parse(path.read_text()).body:
            target = node.targets[0] if isinstance(node, ast.Assign) else node
            name = getattr(target, "id", None) or getattr(target, "name", "")
            yield from re.findall(r"^[A-Z][a-z]\w*", name)

    # api.py repeats TensorRT's own names.
    counts = Counter(name for path in SOURCES if path.name != "api.py" for name in names(path))
    assert len(counts) > 100
    assert [name for name, times in counts.items() if times > 1] == []


def test_the_default_gate_imports_none_of_the_optional_checks(pytester):
    stand_in(pytester.path / "m.engine", "relu")
    pytester.makeconftest("""
        import sys
        def pytest_unconfigure():
            print("imported:", *sys.modules)
    """)
    result = pytester.runpytest_subprocess(
        "-p", "support.replay", "--trt-engine=m.engine", "--trt-update"
    )
    result.assert_outcomes(passed=6)
    heavy = {"numpy", "jinja2", "yaml", "google", "pytest_trt.consumers.blame"}
    heavy |= {"pytest_trt.consumers.triton.config", "pytest_trt.consumers.deepstream"}
    assert heavy & set(result.outlines[-1].split()) == set()


def test_every_rule_that_the_code_names_is_in_the_table():
    named = {
        rule for path in SOURCES for rule in re.findall(r'RULES\["([\w-]+)"\]', path.read_text())
    }
    assert len(named) > 20
    assert named <= set(RULES)


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_is_documented():
    options = re.findall(r'"(--trt[\w-]*)"', (ROOT / "pytest_trt/plugin/__init__.py").read_text())
    text = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    assert [option for option in options if f"`{option}" not in text] == []


def api_table():
    text = (ROOT / "docs/api-members.md").read_text(encoding="utf-8")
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
