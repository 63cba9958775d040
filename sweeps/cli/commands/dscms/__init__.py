"""These commands fit deep structural causal models, and compute counterfactuals with them."""
