"""These benchmarks score discovered graphs against known ones."""
