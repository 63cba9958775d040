"""This package searches a method's parameters with Optuna. Each setting is scored by the ordinary trials of a sweep."""
