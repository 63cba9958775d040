"""This package trains mechanisms, many at a time."""
