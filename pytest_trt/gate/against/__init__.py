"""All that `--trt-against` does: compare a project with its state at a git ref."""
