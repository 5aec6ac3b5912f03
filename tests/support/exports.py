"""The `exported` fixture: a git repository whose ONNX model is checked with no GPU."""

import json

import pytest

from support import zoo
from support.history import TOML, History
from support.machine import needs_rtx

# The settings with which a machine with no GPU reads the bindings in each way.
SOURCES = [
    pytest.param("", "", id="network", marks=needs_rtx),
    pytest.param("--fp16", 'target.tensorrt = "10.3"', id="stand-in", marks=needs_rtx),
    pytest.param("--fp16", "", id="graph"),
]
from_each_source = pytest.mark.parametrize(("flags", "settings"), SOURCES)


def skip_connection(stride):
    """Return a graph that only runs where the height and the width are multiples of `stride`."""
    return (
        "(float[N,1,H,W] x) => (float[N,1,H,W] y) {"
        f" p = MaxPool<kernel_shape = [{stride}, {stride}], strides = [{stride}, {stride}]>(x)"
        f" s = Constant<value = float[4] {{1, 1, {stride}, {stride}}}>()"
        ' u = Resize<mode = "nearest">(p, "", s) y = Add(x, u) }'
    )


class Exported(History):
    def export(self, graph, flags="", settings=""):
        """Write the model and its settings. Waivers that were pasted are lost."""
        zoo.Spec(graph).save(self.path / "m.onnx")
        self.write(TOML, f'[models.m]\nonnx = "m.onnx"\nbuild = "{flags}"\n{settings}\n')

    def run(self, *arguments):
        wanted = "contract or accepts or removed"
        options = [each for each in arguments if not each.startswith("--trt-engine")]
        return self.gate("--trt", "--trt-gpu=optional", "-k", wanted, *options)

    @property
    def snapshot(self):
        return json.loads((self.path / "trt-snapshots/m.json").read_text())

    def store(self, snapshot):
        self.write("trt-snapshots/m.json", json.dumps(snapshot))


@pytest.fixture
def exported(pytester, gate, git):
    git("init", "-b", "main")
    return Exported(pytester.path, gate, git)
