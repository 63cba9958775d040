"""This package holds the graph type, its algorithms, its file formats and the built-in graphs."""
