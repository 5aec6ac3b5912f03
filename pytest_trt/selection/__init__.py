"""From options and configuration to the models that are checked."""
