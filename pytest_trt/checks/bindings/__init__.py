"""The checks of an engine's inputs and outputs: their names, types and shapes."""
