"""What a target can build."""
