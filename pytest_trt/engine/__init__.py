"""A session on one model, and all that runs its engine."""
