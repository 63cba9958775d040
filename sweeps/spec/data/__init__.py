"""This package reads and checks the `datasets` of a spec."""
