"""This package reads and writes priors as files."""
