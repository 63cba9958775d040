"""This package formats what the commands print."""
