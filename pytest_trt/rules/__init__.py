"""Facts in, findings out. Nothing here touches TensorRT, a GPU or a file."""
