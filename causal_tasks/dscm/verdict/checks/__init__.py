"""This package holds the three checks of a node: its likelihood, its calibration and its noise."""
