"""The rules of `pytest-trt upgrade`."""

from pytest_trt.facts.findings import GapRule, Rule

# fmt: off
UPGRADES = [
    Rule("upgrade-blocked", "error", "The new TensorRT cannot build the model as it is set up.",
         "After the upgrade there would be no engine.",
         "Fix what the message names. `pytest-trt upgrade --to VERSION` lists all known blockers."),
    Rule("api-removed", "error", "A model's `command` uses a name that the new TensorRT lacks.",
         "The script would end with an AttributeError.",
         "Take it out, or use what NVIDIA's migration guide names in its place."),
    Rule("precision-lost", "error", "The new engine computes in a wider type than today's.",
         "It builds with no error, and is slower and larger.",
         "Convert the ONNX model, since a strongly typed build takes its precision from that."),
    Rule("answers-changed", "error", "The new engine's outputs differ from today's.",
         "They are further apart than rounding explains, so callers get other results.",
         "Find the node with `pytest-trt bisect` in the new environment. If that much change is "
         "fine, set a tolerance in the model's `outputs`."),
    Rule("callers-affected", "warning", "The new TensorRT gives the engine other bindings.",
         "A caller that is written for today's types or order reads or writes the wrong bytes.",
         "Change the callers together with the engine, and record the snapshot again."),
    Rule("build-line-changed", "warning", "The new TensorRT needs another trtexec line.",
         "It refuses or misreads some of today's flags.",
         "Use that line when you upgrade."),
    Rule("upgrade-costlier", "warning", "The new engine is much slower or larger than today's.",
         "The model has no `budget` for this cost, so nothing fails.",
         "If that matters, set a limit in the model's `budget`, and this becomes an error."),
    GapRule("upgrade-unverified", "error", "A part of the upgrade could not be checked.",
            "The model may break there.",
            "Name the model's `onnx` file, or the `command` that builds it."),
]
# fmt: on
