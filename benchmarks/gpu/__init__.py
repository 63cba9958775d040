"""These benchmarks need a GPU."""
