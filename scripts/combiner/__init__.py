"""Trains the network that combines the signals of `calibrated`: `python -m scripts.combiner tables`, or `series`."""
