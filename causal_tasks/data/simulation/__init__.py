"""This package simulates data from a graph or from a structural causal model."""
