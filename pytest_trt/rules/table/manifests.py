"""The rules about an engine's manifest, in the gate and in `pytest-trt verify`."""

from pytest_trt.facts.findings import GapRule, Rule

# fmt: off
MANIFESTS = [
    Rule("manifest-mismatch", "error", "A file or a pointer is not the engine of its manifest.",
         "The checks passed on other bytes, so nothing is known about these.",
         "Fetch the engine that passed. Or check this one on a GPU with --trt-save, and keep the "
         "manifest that this writes."),
    Rule("engine-not-run", "error", "The engine has not run on a GPU.",
         "It was saved with no GPU, or its runs were skipped. It may not load, or give wrong "
         "answers.",
         "Check it on a GPU with --trt-save, and ship the manifest that this writes."),
    Rule("engine-stale", "error", "The ONNX model is not the one in the engine's manifest.",
         "The engine gives the answers of another model.",
         "Build the engine from this model, and check it with --trt-save."),
    Rule("plugin-changed", "error", "A plugin library is not the one that the engine passed with.",
         "Its layers may compute something else, or fail to load.",
         "Ship the library that was checked, or check the engine again with this one."),
    GapRule("engine-unverified", "error",
            "With no GPU, no manifest tells that `engine` names a file that keeps the contract.",
            "A mistyped path, or another model's engine, would pass.",
            "Correct the path. Or check the engine on a GPU with --trt-save=ITS_FOLDER, and "
            "commit its manifest."),
]

UNCHECKED = [
    Rule("manifest-missing", "error", "There is no manifest beside the engine.",
         "Nothing tells whether this file has passed.",
         "Ship the NAME.manifest.json that --trt-save wrote, in the engine's folder."),
    Rule("manifest-invalid", "error", "A manifest cannot be read, or lacks what is asked of it.",
         "Nothing tells whether the engine has passed.",
         "Fetch it again, or delete it and run with --trt-save. If the file is of another tool, "
         "rename it."),
    GapRule("plugin-unverified", "error", "A plugin library of the manifest is not found.",
            "The engine passed with that library, and may get another or none.",
            "Name it with --plugin=LIB.so."),
    GapRule("machine-unverified", "error",
            "The manifest does not tell whether this machine suits the engine.",
            "The engine has passed on another kind of machine, and may not load on this one.",
            "Check the engine on this kind of machine with --trt-save, and ship that manifest."),
]
# fmt: on
