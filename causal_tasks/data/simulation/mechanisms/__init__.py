"""This package holds the random functions and distributions that make a child from its parents."""
