"""The only code that imports TensorRT or CUDA. The worker and the fixtures share it."""
