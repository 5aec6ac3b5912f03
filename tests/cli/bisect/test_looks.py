"""Judging the tensors at one cut."""

from dataclasses import replace

from support.faulty_models import MODELS

from pytest_trt.cli.bisect.cuts import Cuts


def test_nodes_that_the_reference_names_otherwise_are_not_taken_for_right(tmp_path):
    spec = MODELS["chain"]
    renamed = replace(spec, graph=spec.graph.replace("m3", "other")).save(tmp_path / "ref.onnx")
    cuts = Cuts(spec.save(tmp_path / "m.onnx"), renamed)
    assert cuts.unseen_before(cuts.position["t3"]) == ["node_of_m3"]
    assert cuts.unseen_before(cuts.position["t4"]) == []
