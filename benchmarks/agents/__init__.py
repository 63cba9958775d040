"""These benchmarks measure the agent `cma`."""
