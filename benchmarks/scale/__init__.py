"""These benchmarks add nodes, rows, cores, trials and callers."""
