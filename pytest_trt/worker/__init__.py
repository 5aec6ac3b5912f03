"""The child process that TensorRT runs in, so that a crash or a hang is one failed check."""
