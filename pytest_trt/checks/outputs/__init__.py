"""The checks of an engine's answers, and the comparisons that they share."""
