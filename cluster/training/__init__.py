"""Training families for all of a sweep's tasks, on CPUs or GPUs."""
