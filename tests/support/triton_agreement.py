"""Compare `triton check` with the real server on edited repositories."""

import contextlib
import io
import json
import random
import re
import shutil
from dataclasses import dataclass

from google.protobuf import json_format, text_format

from pytest_trt.cli import main
from support import triton_edits
from support.contracts import engine, output, saved, tensor
from support.triton_server import RefusedError

FALSE_GREEN, FALSE_RED = "false green", "false red"
DTYPES = {"FP32": "FLOAT", "FP16": "HALF"} | {
    name: name for name in ("BF16", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}
# The errors that come from the TensorRT backend's source. Its stand-in accepts these configs.
OF_THE_BACKEND = re.compile(
    r"engine|already listed|is optional|TensorRT runs only|TensorRT backend|Triton looks for"
    r"|secondary device|graph|lower bound|No scheduler supplies|has batch_size|cannot hold an id"
    r"|every instance is passive"
)


@dataclass
class Case:
    outcome: str
    details: str


def fitting_engine(config):
    """Return an engine that suits the config, which is in JSON, as far as any can."""
    most = int(config.get("max_batch_size", 0))
    batch = [f"1..{most}"] if most > 0 else []
    tensors = {}

    def add(make, name, data_type, shape, first=batch):
        sizes = [*first, *(str(size) if int(size) > 0 else "1..9" for size in shape)]
        dtype = DTYPES.get(data_type.removeprefix("TYPE_"), "FLOAT")
        tensors.setdefault(
            name or "unnamed", make(name or "unnamed", " ".join(sizes) or "1", dtype)
        )

    for side, make in (("input", tensor), ("output", output)):
        for entry in config.get(side, ()):
            shape = (
                entry["reshape"].get("shape", ()) if "reshape" in entry else entry.get("dims", ())
            )
            first = [] if entry.get("allow_ragged_batch") else batch
            add(make, entry.get("name"), entry.get("data_type", ""), shape, first)
    sequence = config.get("sequence_batching", {})
    for given in sequence.get("control_input", ()):
        for control in given.get("control", ()):
            kinds = (k for k in ("int32", "fp32", "bool") if control.get(f"{k}_false_true"))
            add(tensor, given.get("name"), next(kinds, control.get("data_type", "")).upper(), [1])
    for state in sequence.get("state", ()):
        for key, make in (("input_name", tensor), ("output_name", output)):
            add(make, state.get(key), state.get("data_type", ""), state.get("dims", ()))
    for given in config.get("batch_input", ()):
        for name in given.get("target_name", ()):
            add(tensor, name, given.get("data_type", ""), ())
    for name, make in (("x", tensor), ("y", output)):
        if not any(t.mode == make("t", "1").mode for t in tensors.values()):
            add(make, name, "FP32", [3])
    return engine(*tensors.values())


def check(folder, snapshot):
    """Return the errors of `triton check`, and what it did not verify."""
    arguments = ["triton", "check", folder, snapshot, "--no-auto-complete", "--format=json"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main(list(map(str, arguments)))
    answer = json.loads(printed.getvalue())
    errors = [finding for finding in answer["findings"] if finding["level"] == "error"]
    assert bool(status) == bool(errors), answer
    assert all(finding["rule"] != "internal-error" for finding in errors), errors
    return [finding["message"] for finding in errors], answer["not_verified"]


def _lay_out(root, number, seeded):
    """Write a repository with one or two edits.

    Return its configs before any edit of their text, and whether no edit concerns its files.
    """
    configs = triton_edits.repository(seeded)
    edits = [
        (seeded.choice([*configs, *["@all", "@all", "@pre"] * ("@all" in configs)]), kind)
        for kind in seeded.choices(("config", "text", "files"), (7, 2, 1), k=seeded.randint(1, 2))
    ]
    written = {}
    for name, config in configs.items():
        folder = root / name.replace("@", f"n{number}")
        for _ in range(edits.count((name, "config"))):
            triton_edits.edit_config(seeded, config)
        text = text_format.MessageToString(config, as_utf8=True).replace("@", f"n{number}")
        for _ in range(edits.count((name, "text"))):
            text = triton_edits.edit_text(seeded, text)
        triton_edits.write(folder, text)
        for _ in range(edits.count((name, "files"))):
            triton_edits.edit_files(seeded, folder)
        written[folder.name] = json_format.MessageToDict(config, preserving_proto_field_name=True)
    return written, all(kind != "files" for _, kind in edits)


def compare(server, seed, number):
    """Return how one case went. It depends on nothing but `seed` and `number`."""
    root = server.repository
    seeded = random.Random(f"{seed}/{number}")
    configs, has_usual_files = _lay_out(root, number, seeded)
    texts = "".join(
        f"--- {name}: {sorted(path.name for path in (root / name).iterdir())}\n"
        + (root / name / "config.pbtxt").read_text()
        for name in configs
    )
    refusal = None
    try:
        configs = dict(zip(configs, server.load(*configs), strict=True))
    except RefusedError as error:
        refusal = str(error)
    if has_usual_files and "specific" not in texts and seeded.random() < 0.3:
        texts += "--- We judged a fresh checkout, without the version folders.\n"
        for name in configs:
            shutil.rmtree(root / name / "1")
    snapshots = {
        name: saved(fitting_engine(config), root.parent / "snapshots" / f"{name}.json")
        for name, config in configs.items()
        if name.endswith(("m", "side"))
    }
    answers = [check(root / name, path) for name, path in snapshots.items()]
    errors, gaps = (
        [item for part in parts for item in part] for parts in zip(*answers, strict=True)
    )
    server.clear()
    if refusal:
        outcome = "both refuse" if errors else "refused, and not verified" if gaps else FALSE_GREEN
    elif all(map(OF_THE_BACKEND.search, errors)):
        outcome = "loads, and we apply a rule of the backend" if errors else "both accept"
    else:
        outcome = FALSE_RED
    return Case(outcome, f"{outcome}, case {seed}/{number}: {refusal} {errors} {gaps}\n{texts}")
