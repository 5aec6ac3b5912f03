"""The built-in checks as pytest items, and the run that they belong to."""
