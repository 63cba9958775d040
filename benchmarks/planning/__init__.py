"""These benchmarks measure how well a sweep can be foreseen before it runs."""
