"""These benchmarks repeat published experiments."""
