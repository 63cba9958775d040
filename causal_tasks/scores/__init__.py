"""This package holds the local scores, which say how well a set of parents explains a node."""
