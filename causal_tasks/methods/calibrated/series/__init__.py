"""This package runs `calibrated` on a time series."""
