"""This package plans and runs the trials in which a deep SCM is fitted to a given graph."""
