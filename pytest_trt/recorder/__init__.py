"""Run a team's own build command, and record what it asks of TensorRT."""
