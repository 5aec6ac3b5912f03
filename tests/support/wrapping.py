"""Plans in wrappers, laid out as PyTorch 2.5 and 2.13, ONNX Runtime and TensorRT-LLM write them."""

import base64
import collections
import io
import json
import pickle
import zipfile

import onnx


def archive(members, compression=zipfile.ZIP_STORED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return data.getvalue()


def engine_entries(plan, inputs="x", outputs="y", gpu="9%0", compatible="0", on="linux_x86_64"):
    encoded, device = base64.b64encode(plan).decode(), f"0%{gpu}%0%NVIDIA H100"
    return ["9", "_run_on_acc_0_engine", device, encoded, inputs, outputs, compatible, "", on, "0"]


def _object(state):
    """Return the pickle of an instance of a class that cannot be imported."""
    built = pickle.dumps(state, 2)[2:-1]
    return b"\x80\x02c__torch__.torch.classes.tensorrt\nEngine\n)\x81" + built + b"b."


def torchscript(*engines, member="data.pkl"):
    return archive({f"m/{member}": _object(list(engines)), "m/data/0": b"PK\x03\x04 a tensor"})


def exported_2_5(*engines):
    constants = torchscript(*((entries, "Engine") for entries in engines))
    return archive({"serialized_exported_program.json": "{}", "serialized_constants.pt": constants})


def exported_2_13(*engines):
    objects = {f"m/data/constants/custom_obj_{i}": torchscript(e) for i, e in enumerate(engines)}
    return archive({**objects, "m/models/model.json": "{}"})


def for_windows(*engines):
    nodes = [
        {
            "target": "torch.ops.tensorrt.no_op_placeholder_for_execute_engine.default",
            "inputs": [{"arg": {"as_tensors": []}}, *({"arg": {"as_string": e}} for e in entries)],
        }
        for entries in engines
    ]
    return archive(
        {"m/models/model.json": json.dumps({"graph_module": {"graph": {"nodes": nodes}}})}
    )


def module_state(plan, prefix="", inputs=("x",), outputs=("y",)):
    keys = {"engine": bytearray(plan), "input_names": [*inputs], "output_names": [*outputs]}
    return collections.OrderedDict((prefix + key, value) for key, value in keys.items())


def state_dict(state, protocol=2):
    return archive({"m/data.pkl": pickle.dumps(state, protocol)})


def old_state_dict(state):
    parts = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, state, [])
    return b"".join(pickle.dumps(part, 2) for part in parts)


def ep_context(*contexts, signature="(float[N,3] x) => (float[N,3] y)", **attributes):
    """A context is a plan, or the path of one."""
    graph = onnx.parser.parse_graph(f"g {signature} {{}}")
    ends = [each.name for each in graph.input], [each.name for each in graph.output]
    for context in contexts:
        given = {"embed_mode": int(isinstance(context, bytes)), "ep_cache_context": context}
        node = onnx.helper.make_node("EPContext", *ends, None, None, "com.microsoft")
        node.attribute.extend(onnx.helper.make_attribute(*a) for a in (given | attributes).items())
        graph.node.append(node)
    return onnx.helper.make_model(graph).SerializeToString()


def llm_folder(folder, plans, world_size=None):
    """`plans` are by rank."""
    folder.mkdir(parents=True, exist_ok=True)
    mapping = {"world_size": len(plans) if world_size is None else world_size, "pp_size": 1}
    config = {"version": "0.17.0", "pretrained_config": {"mapping": mapping}, "build_config": {}}
    (folder / "config.json").write_text(json.dumps(config))
    for rank, plan in plans.items():
        (folder / f"rank{rank}.engine").write_bytes(plan)
