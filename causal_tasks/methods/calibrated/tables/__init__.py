"""This package runs `calibrated` on a table that is not a time series."""
