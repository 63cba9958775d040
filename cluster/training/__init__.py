"""This package trains the families of deep SCMs for all the tasks of a sweep, on CPUs or GPUs."""
