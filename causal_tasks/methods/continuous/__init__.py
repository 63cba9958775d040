"""This package holds the methods that find a graph by continuous optimisation."""
