"""These benchmarks measure deep structural causal models."""
