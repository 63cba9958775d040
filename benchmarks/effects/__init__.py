"""These benchmarks test effect estimates and graph checks against known answers."""
