"""This package finds what a graph alone says about an effect.

`adjustment.identify` returns the sets to adjust for, and `paths` follows the paths that may be causal.
"""
