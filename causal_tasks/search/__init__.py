"""This package holds the searches that several methods share: over skeletons, and over node orders.

`skeleton`, `possible_d_sep` and `pruning` remove edges by independence tests. The other modules work with a
`LocalScore`: `order_search` finds a good graph, and `order_sampling` and `exact_averaging` average over graphs.
"""
