"""DeepStream's nvinfer element, as its source has it. docs/reference.md names the version."""
