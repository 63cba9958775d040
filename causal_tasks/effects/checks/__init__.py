"""This package checks whether a graph fits the rows.

`checking.check` tests the graph's claims with `causal_tasks.independence.graph_claims`, and `permutation` compares the
graph's fit with that of shuffled graphs.
"""
