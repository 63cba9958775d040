"""Running tasks: the two executors, and what their workers do."""
