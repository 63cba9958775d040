"""This package finds what the data alone say about each pair of variables, whatever a method claims."""
