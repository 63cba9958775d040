"""This package turns a prior's claim about a pair, and that pair's data, into edge probabilities.

`measurements.py` lays out the figures of each pair, and `features.py` makes them the inputs of `network.py`.
`probabilities.py` mixes the network's estimate with that of `cautious.py`. `directions.py` decides which of the chosen
edges keep their arrows.

A pair (a, b) is in one of four *states*: no edge, a --> b alone, b --> a alone, or both edges. An array of `states` has
a row for each pair, and the probabilities of these four in its columns.
"""
