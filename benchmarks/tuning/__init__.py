"""These benchmarks measure what tuning costs, and how well it chooses."""
