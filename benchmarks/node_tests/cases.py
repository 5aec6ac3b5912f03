"""ONNX's node tests as model files, with their axes and sizes made constants."""

import copy
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

# The names that ONNX's operators give such inputs. An exporter writes them as constants.
CONSTANT = {
    *("axes", "axis", "shape", "starts", "ends", "steps", "pads", "sizes", "scales", "roi"),
    *("repeats", "split", "K", "k", "depth", "size", "output_shape", "image_shape", "block_shape"),
    *("frame_step", "frame_length", "window", "dft_length", "max_output_boxes_per_class"),
    *("training_mode", "x_scale", "x_zero_point", "y_scale", "y_zero_point"),
}


def node_tests():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases(None)}


def constant_inputs(model):
    for node in model.graph.node:
        if onnx.defs.has(node.op_type, node.domain):
            formal = (each.name for each in onnx.defs.get_schema(node.op_type, node.domain).inputs)
            for name, role in zip(node.input, formal, strict=False):
                if role in CONSTANT or node.op_type in ("ConstantOfShape", "Range"):
                    yield name


def with_constants(case, unexpanded):
    model, names = copy.deepcopy(case.model), set(constant_inputs(unexpanded.model))
    for value, array in list(zip(model.graph.input, case.data_sets[0][0], strict=True)):
        if value.name in names:
            is_tensor = isinstance(array, onnx.TensorProto)
            tensor = array if is_tensor else onnx.numpy_helper.from_array(np.asarray(array))
            model.graph.initializer.append(tensor)
            model.graph.initializer[-1].name = value.name
            model.graph.input.remove(value)
    return model


def write(folder):
    cases = node_tests()
    folder.mkdir(parents=True, exist_ok=True)
    for name, case in cases.items():
        unexpanded = cases.get(name.partition("_expanded")[0], case)
        onnx.save(with_constants(case, unexpanded), folder / f"{name.removeprefix('test_')}.onnx")
