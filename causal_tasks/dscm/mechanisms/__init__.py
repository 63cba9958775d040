"""This package holds the neural mechanisms that give a table column from its parents and its noise."""
