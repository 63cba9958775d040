"""This package tests what a graph claims about the rows, for `check` and for methods that amend a graph.

`graph_tests.GraphTester` lists the graph's `claims`, and `violations` finds those that `residual_test` rejects. In a
large graph, `screening` first clears the independences that are far from being rejected.
"""
