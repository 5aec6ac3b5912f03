"""The values that a model is run on: what its graph asks for, and arrays of them."""
