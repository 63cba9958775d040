"""This package holds the local scores, which say how well a set of parents explains a node.

Every score implements `local_score.LocalScore`, and every search over scores asks for nothing else. There are two
groups of them:

- The textbook scores, in `bic`, `bdeu`, `multinomial` and `kernel_score`, share their fits among penalties.
- The marginal likelihoods, in `marginal_likelihood`, `linear_score` and `usable_rows`, choose a form of regression for
  each family. They also serve tables with experiments or gaps.
"""
