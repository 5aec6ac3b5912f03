"""The rules about all of a model's targets, and about the code that calls it."""

from pytest_trt.facts.findings import GapRule, Rule

# fmt: off
PRODUCTION = [
    GapRule("target-not-covered", "error", "No job of a CI matrix has verified one of the targets.",
            "Each job has left it to another, so its engine was never built or run.",
            "Add a job on a machine like that target, or take the target out of the list."),
    Rule("target-precision-differs", "error", "A model's targets are built for other precisions.",
         "One of them gets a slower engine, or other answers, and its build tells nothing of it.",
         "Flags give the precision up to TensorRT 10, and the ONNX model's types in a strongly "
         "typed build. Make them agree, or configure a model for each precision."),
    Rule("caller-outdated", "error", "A file in `callers` has a tensor name that is taken away.",
         "That code would ask the engine for a tensor that it does not have.",
         "Change the name in that file."),
]
# fmt: on
