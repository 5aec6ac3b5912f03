"""Judge whether a user's metric has dropped by more than its limit."""
