"""Triton's file names. Selecting any model needs these, and should not import the rest."""

FILE = "config.pbtxt"
PLAN = "model.plan"
# Where the config names no backend, these select another one.
OTHER_MODELS = {
    f"model.{end}" for end in ("onnx", "xml", "pt", "pt2", "py", "savedmodel", "graphdef")
}
PLAN_SUFFIXES = (".engine", ".plan", ".trt")

# The errors of a model that Triton loads.
AFTER_LOADING = ("triton-requests-fail", "triton-labels-mismatch")
UNVERIFIED = "triton-ensemble-unverified"
