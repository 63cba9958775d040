"""This package reads and writes files as people save them. It knows nothing of graphs or data sets."""
