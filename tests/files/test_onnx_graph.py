"""Reading the outline of an ONNX model."""

import random

import onnx
import pytest
from support.faulty_models import MODELS
from support.weights import save_external, weights

from pytest_trt.files.onnx_graph import read_external_data, read_graph, weight_files
from pytest_trt.runtime.weights import nan_weights


@pytest.mark.parametrize("name", MODELS)
def test_a_graph_is_read_as_onnx_reads_it(tmp_path, name):
    path = MODELS[name].save(tmp_path / "m.onnx")
    ours, theirs = read_graph(path), onnx.load(path).graph
    assert ours.inputs == {
        value.name: tuple(d.dim_value or -1 for d in value.type.tensor_type.shape.dim)
        for value in theirs.input
    }
    assert ours.outputs == [value.name for value in theirs.output]
    assert [(n.operator, n.inputs, n.outputs) for n in ours.nodes] == [
        (n.op_type, list(n.input), list(n.output)) for n in theirs.node
    ]
    assert (nan_weights(path), read_external_data(path)) == ((), [])


def test_external_data_is_found_in_functions_and_sparse_weights(tmp_path):
    def external(name):
        tensor = onnx.TensorProto(name=name, data_type=1, dims=[1], data_location="EXTERNAL")
        tensor.external_data.add(key="location", value=f"{name}.bin")
        (tmp_path / f"{name}.bin").write_bytes(bytes(4))
        return tensor

    model = onnx.load(MODELS["relu"].save(tmp_path / "m.onnx"))
    model.graph.sparse_initializer.add(values=external("sparse"))
    constant = onnx.helper.make_node("Constant", [], ["c"], value=external("inner"))
    model.functions.add(name="f", node=[constant])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert {path.name for path in weight_files(tmp_path / "m.onnx")} == {"sparse.bin", "inner.bin"}


def test_a_damaged_graph_is_read_or_refused(tmp_path):
    path, generator, refused = tmp_path / "m.onnx", random.Random(0), 0
    save_external(path, weights())
    whole = path.read_bytes()
    for _ in range(500):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        path.write_bytes(data[: generator.choice([len(data), generator.randrange(1, len(data))])])
        try:
            read_graph(path)
        except ValueError:
            refused += 1
        assert len(read_external_data(path)) <= 1
    assert 0 < refused < 500
