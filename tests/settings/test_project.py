"""The configuration file."""

import pytest
from support.replay import stand_in

from pytest_trt.facts.base import UsageError
from pytest_trt.settings.project import load_project

WAIVER = '[[waivers]]\nmodel = "m"\nrule = "output-added"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[model.m]", "unknown key model. Did you mean models?"),
        ('models.m.Engine = "x"', "unknown key models.m.Engine. Did you mean engine?"),
        ('models.m.target.compute_capability = "8.7"', "Did you mean compute-capability?"),
        ("models.m.target.tensorrt = 10.10", "models.m.target.tensorrt: write a version in quotes"),
        ("models.m.target = []", "models.m.target: write a table such as"),
        ('models.m.target = ["10.3"]', "models.m.target[0]: write a table such as"),
        ("models.m.target = [{ tensorrt = 10.3 }]", "target[0].tensorrt: write a version in"),
        ('models.m.target = [{ tensort = "8.5" }]', "Did you mean tensorrt?"),
        ('models.m.target = [{ tensorrt = "8.5" }, {}]', "target[1] is empty"),
        ('models.m.target = [{ tensorrt = "10" }, { tensorrt = "10.x" }]', "the same as target[0]"),
        ('models.m.callers = "src/*.cpp"', "models.m.callers: write a list of files or globs"),
        ("models.m.inputs.x = { min = 2, max = 1 }", "min <= max"),
        (
            "models.m.inputs.x = { min = 2 }",
            "models.m.inputs.x: Object missing required field `max`",
        ),
        (
            'models.m = { engine = "a", onnx = "b", build = "--fp16" }',
            "has an engine, so nothing is built",
        ),
        ('models.m.samples = "none/*.npz"', "matches no file"),
        ('rules.output-added = "warn"', "Did you mean warning?"),
        ('rules.output-add = "info"', "Did you mean output-added?"),
        (f'{WAIVER}reason = "r"', "waivers[0]: Object missing required field `expires`"),
        (f'{WAIVER}reason = " "\nexpires = 2030-01-01', "needs a reason"),
        ("[tool.pytest-trt]", "leave `tool.pytest-trt` out"),
        ("a = \n", "is not valid TOML"),
        pytest.param("a = " + "[" * 5000, "pytest-trt.toml", id="deep"),
    ],
)
def test_configuration_errors(pytester, gate, text, words):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text(text)
    verdict = gate("--trt-engine=m.engine")
    assert verdict.status == 4
    assert words in verdict.output


def test_a_configuration_as_windows_saves_it(tmp_path):
    file, text = tmp_path / "pytest-trt.toml", '[models."détecteur"]\r\nengine = "é.plan"\r\n'
    file.write_bytes(text.encode("utf-8-sig"))
    assert load_project(tmp_path).settings.models["détecteur"].engine == "é.plan"
    file.write_bytes(text.encode("utf-16"))
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load_project(tmp_path)


def test_a_misspelt_or_doubled_table_is_not_passed_over(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.pytest_trt]")
    with pytest.raises(UsageError, match="rename"):
        load_project(tmp_path)
    (tmp_path / "pyproject.toml").write_text("[tool.pytest-trt]")
    (tmp_path / "pytest-trt.toml").write_text("")
    with pytest.raises(UsageError, match="Keep one"):
        load_project(tmp_path)
