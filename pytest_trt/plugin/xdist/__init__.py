"""A run under pytest-xdist."""
