"""This package holds the built-in discovery methods. `registry.py` lists them by name."""
