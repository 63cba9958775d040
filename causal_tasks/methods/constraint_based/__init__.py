"""This package holds PC and FCI, which build a graph from conditional independence tests."""
