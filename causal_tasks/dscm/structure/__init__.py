"""This package describes a model's nodes: their parents, their types and their chains."""
