"""The places at which a graph can be looked into."""

from support.faulty_models import MODELS

from pytest_trt.cli.bisect.cuts import Cuts, name_of
from pytest_trt.graph.bindings.model import read


def test_a_cut_holds_every_tensor_that_is_still_needed(tmp_path):
    path = MODELS["chain"].save(tmp_path / "m.onnx")
    cuts = Cuts(path, path)
    at = [name_of(node) for node in cuts.nodes].index("node_of_t2")
    assert cuts.across(at) == ["h2", "t2"]
    (tmp_path / "out").mkdir()
    written, added = cuts.write(["h2", "y"], tmp_path / "out")
    assert ([output.name for output in read(written).graph.output], added) == (["y", "h2"], 1)
