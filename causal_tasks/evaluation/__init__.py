"""This package scores a graph against the truth, against held-out rows, or against control columns."""
