"""This package holds the methods that are made for time series."""
