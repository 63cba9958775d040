"""This package plans and runs the trials in which a method discovers a graph."""
