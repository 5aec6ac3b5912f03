"""What a run was asked to do: the configuration file, and the options."""
