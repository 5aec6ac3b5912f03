"""Frozen, JSON-ready records. This package imports no other package of ours."""
