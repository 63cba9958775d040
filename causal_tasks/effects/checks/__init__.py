"""This package checks whether a graph fits the rows.

`checking.check` lists the graph's `claims`, and `violations` finds those that `residual_test` rejects. `permutation`
compares the graph's fit with that of shuffled graphs.
"""
