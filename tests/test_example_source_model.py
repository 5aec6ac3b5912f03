"""The example of a tracing fault. It needs torch and transformers, and downloads MiniLM."""

import importlib.util
import re
import shutil

import pytest
from support.plans import ROOT
from support.shell import shell


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "transformers"))),
    reason="needs torch and transformers",
)
def test_the_readme_works_as_it_is_written(pytester):
    shutil.copytree(ROOT / "examples/source-model", pytester.path, dirs_exist_ok=True)
    readme = (pytester.path / "README.md").read_text()
    lines = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", readme)).splitlines()
    output = "".join(shell(line, pytester.path, int(line.endswith("# fails"))) for line in lines)
    assert "embedder: source-mismatch (error)" in output
    assert "embedder.onnx's embedding differs from export.py:load" in output
