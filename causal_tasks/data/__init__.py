"""This package holds the `Dataset` type, and loads, simulates, checks and preprocesses data sets."""
