"""This package finds what a graph alone says about an effect.

`adjustment.identify` returns the sets to adjust for. `undirected` lists the directions that undirected edges may have,
and `paths` follows the paths that may be causal.
"""
