"""This package is `calibrated`, the hybrid that tests each claim of its prior against the data."""
