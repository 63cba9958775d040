"""This package judges a fitted model, node by node, on the rows that were held out of its training."""
