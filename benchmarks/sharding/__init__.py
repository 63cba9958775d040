"""These benchmarks measure sweeps that run in shards."""
