"""The project's own files: generated ones, the wheel and the direction of imports."""

import ast
import re
import subprocess
import sys
import zipfile
from collections import Counter

import generate
import pytest
from support.plans import ROOT
from support.replay import stand_in

from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules

SOURCES = sorted((ROOT / "pytest_trt").rglob("*.py"))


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
LAYERS = """
    facts catalog trtexec files settings rules reports wrappers consumers runtime graph inputs
    worker verification recorder selection session checks gate cli hookspecs plugin fixtures public
    __init__ __main__
""".split()  # noqa: SIM905


def test_imports_flow_one_way_and_only_the_runtime_touches_the_gpu():
    for path in SOURCES:
        layer = path.relative_to(ROOT / "pytest_trt").parts[0].removesuffix(".py")
        for module in imports(path):
            top, _, rest = module.partition(".")
            if top == "pytest_trt" and (other := rest.partition(".")[0]) in LAYERS:
                assert LAYERS.index(other) <= LAYERS.index(layer), (path, module)
            assert top not in ("cuda", *modules.MODULES) or layer == "runtime", path
            assert top != "onnxruntime" or layer == "graph", path
            assert top != "pytest" or layer in ("plugin", "fixtures"), path


def test_no_two_types_have_one_name():
    def names(path):
        for node in ast.parse(path.read_text()).body:
            target = node.targets[0] if isinstance(node, ast.Assign) else node
            name = getattr(target, "id", None) or getattr(target, "name", "")
            yield from re.findall(r"^[A-Z][a-z]\w*", name)

    # These repeat TensorRT's own names.
    own = (path for path in SOURCES if path.name != "api.py" and path.parent.name != "stand_in")
    counts = Counter(name for path in own for name in names(path))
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
