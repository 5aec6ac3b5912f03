"""Native code that a change adds is shown to reviewers."""

import pytest
from support.history import TOML


@pytest.mark.parametrize(
    ("setting", "said"),
    [('plugins = ["./old.so", "new.so"]', "loads new.so."), ("allow-host-code = true", "runs the")],
)
def test_it_is_a_warning_until_it_is_merged(history, released, setting, said):
    history.write("old.so", ""), history.write("new.so", "")
    released('models.m.plugins = ["old.so"]')
    history.write(TOML, f"[models.m]\n{setting}")
    verdict = history.judge()
    assert verdict.status == 0
    assert verdict.rules("warning") == ["native-code-added"]
    assert said in verdict.finding("native-code-added")["message"]
    assert verdict.finding("native-code-added")["line"] == 2
    history.git.commit()
    assert history.judge().rules() == []


def test_a_plugin_in_the_build_flags(history, released):
    history.write("n.onnx", ""), history.write("new.so", "")
    released('models.n.onnx = "n.onnx"')
    history.write(TOML, 'models.n = { onnx = "n.onnx", build = "--staticPlugins=new.so" }')
    verdict = history.run("--trt", "--trt-against=HEAD", "--deselect=n.onnx")
    assert "`build` loads new.so" in verdict.finding("native-code-added")["message"]
