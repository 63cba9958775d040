"""These benchmarks compare the baseline methods with their sources."""
