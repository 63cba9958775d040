"""These benchmarks measure deep structural causal models, and the agent that fits them."""
