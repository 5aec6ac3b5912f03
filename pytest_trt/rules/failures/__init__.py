"""Turn what went wrong with a file, a build, a load or a run into one cause and one remedy."""
