"""DeepStream's nvinfer element, as of the version that docs/reference/deepstream.md names."""
