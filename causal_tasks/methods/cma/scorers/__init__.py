"""This package scores how well a graph fits the data, with deep structural causal models."""
