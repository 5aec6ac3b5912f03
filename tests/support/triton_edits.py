"""Triton repositories that load, and seeded edits of their configs, text and files.

An edit of a config is drawn from Triton's schema, so it knows nothing of our rules.
"""

import re
import shutil

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

# An @ stands for the case's number, so that the server never meets a model's name twice.
IO = """max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: 3 }
output { name: "y" data_type: TYPE_FP32 dims: 3 }
"""
PLAN = 'platform: "tensorrt_plan"\n' + IO
WARM = """model_warmup { name: "w" batch_size: 1
  inputs { key: "x" value { data_type: TYPE_FP32 dims: 3 %s } } }"""
QUEUES = """dynamic_batching { preferred_batch_size: 4 priority_levels: 2 default_priority_level: 1
  priority_queue_policy { key: 1 value { timeout_action: DELAY default_timeout_microseconds: 9 } }
}"""
ORDERED = """dynamic_batching { preserve_ordering: true
  default_queue_policy { default_timeout_microseconds: 9 } } response_cache { enable: true }"""
SEQUENCES = """sequence_batching { direct { minimum_slot_utilization: 0.5 }
  control_input { name: "start" control { int32_false_true: [0, 1] } }
  control_input { name: "id" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT64 } } }"""
STATE = """sequence_batching { oldest { max_candidate_sequences: 2 preferred_batch_size: 2 }
  state { input_name: "h" output_name: "g" data_type: TYPE_FP32 dims: -1
    initial_state { name: "i" data_type: TYPE_FP32 dims: 3 data_file: "data" } } }"""
RAGGED = """input { name: "r" data_type: TYPE_INT32 dims: -1 allow_ragged_batch: true }
  batch_input { target_name: "n" data_type: TYPE_INT32 source_input: "r" }"""
FEATURES = [
    "",
    'name: "@m" backend: "tensorrt" version_policy { latest { num_versions: 1 } }',
    'output { name: "z" data_type: TYPE_INT32 dims: 1 reshape {} label_filename: "labels.txt" }',
    'input { name: "z" data_type: TYPE_FP16 dims: [3, -1, 2] format: FORMAT_NCHW }',
    "instance_group { count: 2 } instance_group { passive: true }",
    WARM % "zero_data: true",
    WARM % 'input_data_file: "data"',
    *(QUEUES, ORDERED, SEQUENCES, STATE, RAGGED),
]
ENSEMBLE = f"""platform: "ensemble" {IO} output {{ name: "z" data_type: TYPE_FP32 dims: -1 }}
ensemble_scheduling {{
  step {{ model_name: "@pre" model_version: -1
    input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "t" }} }}
  step {{ model_name: "@m" model_version: 1
    input_map {{ key: "x" value: "t" }} output_map {{ key: "y" value: "y" }} }}
  step {{ model_name: "@side" model_version: -1
    input_map {{ key: "x" value: "t" }} output_map {{ key: "y" value: "z" }} }} }}"""
OUTER = f"""platform: "ensemble" {IO} ensemble_scheduling {{
  step {{ model_name: "@all" model_version: -1
    input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "y" }} }} }}"""
DATA = ("labels.txt", "warmup/data", "initial_state/data")

# `gpus` depends on the machine. The others are newer than the server.
SKIPPED = {"gpus", "KIND_GPU", "model_metrics", "max_inflight_requests"}
NUMBERS = (-2, -1, 0, 0, 1, 1, 2, 3, 3, 4, 8, 9)
WORDS = ("", "x", "x", "y", "y", "z", "t", "h", "start", "0", "data", "labels.txt", "é", "_a")
WORDS_OF = {
    "platform": ("", "tensorrt_plan", "tensorrt", "ensemble", "python"),
    "backend": ("", "tensorrt", "python"),
    "model_name": ("", "@pre", "@m", "@side", "@all", "@outer", "@absent"),
    "default_model_filename": ("", "model.plan", "model.py"),
}
TOKENS = [
    *"{ } < > [ ] : , ; - # // ' \" true False t TRUE +1 1_0 0x3 03 09 1.0 1f 1e0 0b1 inf".split(),  # noqa: SIM905
    *("", "later: 1", "later { a: 1 }", "later [ {} ]", "- 1", "\x0c", "\x1c", "\xa0", "\r"),
]
ESCAPES = r"\d \? \\ \x41 \x \X41 \101 \8 \400 \xff \u00e9 \u12 \N \n \' \. \U0001F600".split()  # noqa: SIM905
FOLDERS = ("v1", "01", "1.0", "2", "0", "latest", "1-old", "version_1")


def repository(seeded):
    """Return the configs of one model, or of an ensemble with its models, by their names."""
    if seeded.random() < 0.5:
        texts = {"@m": PLAN + seeded.choice(FEATURES)}
    else:
        feature = seeded.choice([f for f in FEATURES[2:] if 'input { name: "z"' not in f][:-1])
        python = f'backend: "python" {IO} {feature}'
        texts = {"@m": PLAN, "@side": PLAN, "@pre": python, "@all": ENSEMBLE}
        texts |= {"@outer": OUTER} if seeded.random() < 0.3 else {}
    return {name: text_format.Parse(text, ModelConfig()) for name, text in texts.items()}


def write(folder, text):
    for file in (*DATA, "1/model.py" if folder.name.endswith("pre") else "1/model.plan"):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(bytes(12))
    if folder.name.endswith(("all", "outer")):
        (folder / "1/model.plan").unlink()
    (folder / "config.pbtxt").write_bytes(text.encode())


def _value(seeded, field):
    if field.enum_type:
        return seeded.choice([v.number for v in field.enum_type.values if v.name not in SKIPPED])
    if field.type == field.TYPE_STRING:
        return seeded.choice(WORDS_OF.get(field.name, WORDS))
    if field.type == field.TYPE_BOOL:
        return seeded.random() < 0.8
    number = seeded.choice(NUMBERS)
    return abs(number) if field.type in (field.TYPE_UINT32, field.TYPE_UINT64) else number


def edit_config(seeded, message):
    """Set, add or remove one field, mostly within what the config already has."""
    present = [field for field, _ in message.ListFields()]
    every = [field for field in message.DESCRIPTOR.fields if field.name not in SKIPPED]
    if not every:
        return message.SetInParent()
    nested = [field for field in present if field.message_type]
    field = seeded.choice(seeded.choice((every, present or every, nested or every)))
    held, kind = getattr(message, field.name), field.message_type
    if field in present and seeded.random() < 0.12:
        message.ClearField(field.name)
    elif kind and kind.GetOptions().map_entry:
        key_field, value_field = kind.fields
        key = seeded.choice([*sorted(held), *sorted(held), _value(seeded, key_field)])
        if value_field.message_type:
            edit_config(seeded, held[key])
        elif key in held and seeded.random() < 0.4:
            held[_value(seeded, key_field)] = held.pop(key)
        else:
            held[key] = _value(seeded, value_field)
    elif hasattr(held, "append"):
        action, index = seeded.random() if held else 0, seeded.randrange(len(held) or 1)
        if action < 0.12:
            edit_config(seeded, held.add()) if kind else held.append(_value(seeded, field))
        elif action < 0.2:
            held.append(held[index])
        elif action < 0.3:
            del held[index]
        elif kind:
            edit_config(seeded, held[index])
        else:
            held[index] = _value(seeded, field)
    elif kind:
        held.SetInParent()
        edit_config(seeded, held)
    else:
        setattr(message, field.name, _value(seeded, field))
    return None


def edit_text(seeded, text):
    kind = seeded.randrange(10)
    if kind == 0:
        return "\ufeff" + text
    if kind == 1:
        return text.replace("\n", seeded.choice(("\r\n", " ", " # é\n")))
    if kind < 4:
        return f'{text}metric_tags {{ key: "k" value: "a{seeded.choice(ESCAPES)}" }}\n'
    tokens = list(re.finditer(r'"[^"]*"|[\w.-]+|\S', text))
    if not tokens:
        return text
    token, new = seeded.choice(tokens), seeded.choice(TOKENS)
    new = seeded.choice((new, f"{new} {token[0]}", f"{token[0]} {new}", token[0][:-1]))
    return text[: token.start()] + new + text[token.end() :]


def edit_files(seeded, folder):
    kind, version, data = seeded.randrange(6), folder / "1", folder / seeded.choice(DATA)
    if kind < 2 and version.exists():
        shutil.copytree(version, folder / seeded.choice(FOLDERS), dirs_exist_ok=True)
    # With no version folder at all, a plan's folder is as in a fresh checkout, which is no fault.
    if kind == 1 or (kind == 2 and not (version / "model.plan").exists()):
        shutil.rmtree(version, ignore_errors=True)
    elif kind == 3:
        data.unlink(missing_ok=True)
    elif kind == 4:
        data.write_bytes(bytes(11))
    elif kind == 5:
        for file in DATA:
            (folder / file).unlink(missing_ok=True)
