"""Judge files, contracts and machines by an engine's manifest."""
