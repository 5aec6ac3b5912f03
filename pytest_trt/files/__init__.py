"""Everything that we read from or write to disk. Nothing here needs TensorRT."""
