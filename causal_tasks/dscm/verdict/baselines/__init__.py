"""This package holds the linear and the boosted baseline, with whose likelihoods a node's is compared."""
