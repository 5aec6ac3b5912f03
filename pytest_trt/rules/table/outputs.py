"""The rules about answers, budgets and serving modes."""

from pytest_trt.facts.findings import GapRule, Rule

# fmt: off
ANSWERS = [
    Rule("reference-mismatch", "error", "An output differs from the reference's.",
         "The bindings are as they were, and the answers are not.",
         "Check the export, the weights and the precision. If that much error is fine, set a "
         "tolerance in the model's `outputs`."),
    Rule("reference-unusable", "error", "The reference cannot give the expected outputs.",
         "Nothing was compared. The engine may not be at fault.",
         "Correct that file, or the setting that names it."),
    Rule("source-mismatch", "error", "An output differs from the source model's.",
         "The export has changed what the model computes, and an ONNX reference shares that.",
         "Look for a length, a branch or a default that tracing has fixed, and export again."),
    Rule("source-unusable", "error", "The source model cannot give the expected outputs.",
         "Nothing was compared. The export may not be at fault.",
         "Correct that function, or the model's `source`."),
    Rule("accuracy-dropped", "error", "The engine's metric is too far below the reference's.",
         "Its precision or its calibration costs more accuracy than you allow.",
         "Calibrate on more data, keep sensitive layers in a wider type, or raise `max-drop`."),
    GapRule("accuracy-unverified", "error", "The data set is too small to tell.",
            "The drop in the metric could be on either side of `max-drop`.",
            "Add samples, or raise `max-drop`."),
    Rule("dataset-invalid", "error", "The data set or its metric cannot be used.",
         "No accuracy was measured. The engine may not be at fault.",
         "Correct that file, or the model's `dataset`."),
    Rule("precision-unknown", "error", "An output is right for FP16 and wrong for FP32.",
         "The engine does not tell which it computes in, so rounding may or may not explain that.",
         'If it computes in FP16, set precision = "FP16", or build it with '
         "--profilingVerbosity=detailed. Otherwise the difference is real."),
    GapRule("input-ignored", "error", "No output of the ONNX model depends on one of its inputs.",
            "Callers send it, and it has no effect. An export can lose a mask or positions so.",
            "Fix the export. If that is by design, give the input a range in `inputs`."),
    GapRule("inputs-unverified", "error", "The inputs prove too little.",
            "A model that misreads an input would give the same answers on these values.",
            "Give the model `samples`, or ranges in `inputs`."),
    GapRule("outputs-unverified", "error", "An output was not really compared.",
            "Its envelope is too wide to tell right from wrong, or the reference cannot give it.",
            "Give the model `samples` like its real inputs, or set a tolerance in `outputs`."),
    Rule("node-at-fault", "error", "bisect has found the first node whose output is wrong.",
         "Its inputs are right, so the engine's wrong answer starts there.",
         "Compute that node in FP32, or correct its weights."),
    Rule("fault-vanished", "error", "bisect has found nodes that are right only while it looks.",
         "The fault is in the kernel that TensorRT fuses them into, and an output splits "
         "that kernel.",
         "Compute those nodes in FP32, make one of their tensors an output, or try "
         "another TensorRT."),
    Rule("batch-inconsistent", "error", "A sample's result depends on the batch that it is in.",
         "A server that batches requests gives other answers than a test of single ones.",
         "Look for a batch size that was fixed at export, or a layer that mixes the rows."),
    Rule("not-repeatable", "error", "The same inputs gave other outputs.",
         "A layer keeps state, reads memory that it has not written, or is random.",
         'Fix the layer. If it only adds in a varying order, set repeatability = "close".'),
    Rule("buffer-overrun", "error", "The engine wrote outside a tensor's buffer.",
         "In production it overwrites whatever lies there.",
         "Fix the layer that writes this tensor, which is most likely a plugin."),
    Rule("budget-exceeded", "error",
         "The engine is larger, slower or wider in type than its budget.",
         "It may no longer fit or keep up where it is deployed.",
         "Find what grew, or raise the limit in the model's `budget`."),
    Rule("latency-unsteady", "error", "The timings vary too much for a verdict.",
         "Something else uses the GPU or the CPU, or the clocks move. The engine may not "
         "be at fault.",
         "Run it again on a quiet runner."),
    Rule("baseline-outdated", "error",
         "A baseline or a golden file was recorded with other inputs.",
         "It says nothing about the inputs that are used now.",
         "Record it again with --trt-update, on an engine that you trust, and commit it."),
]

SERVING = [
    Rule("serving-mismatch", "error", "The outputs differ from a plain run's in a serving mode.",
         "Production serves it that way, and gets wrong answers with no error.",
         "Look for a plugin that keeps state, shares memory between contexts or uses "
         "another stream."),
    Rule("graph-capture-failed", "error", "An enqueue cannot be captured in a CUDA graph.",
         "A graph cannot hold a step that waits for the GPU, such as a loop or a "
         "data-dependent shape.",
         "Pad such outputs to a fixed size, and take out loops and conditions. Or use no graph."),
    Rule("profile-not-shared", "info", "This TensorRT gives a profile to one context at a time.",
         "Each further context needs a profile or a copy of the engine, and the memory for that.",
         "Load the engine once for each context, as Triton does, or upgrade to TensorRT 10."),
    Rule("refit-failed", "error", "The plan cannot be refitted from the model's `refit` file.",
         "It would run with old weights, or with none.",
         "Export the weights from the same graph as the plan, with the same names and shapes."),
    Rule("weights-not-streamed", "error", "The engine cannot keep its weights within the budget.",
         "It would need more of the GPU's memory than production has set aside.",
         "Build it with --stronglyTyped --allowWeightStreaming."),
]
# fmt: on
