"""The Causal Modelling Agent: an LLM amends a graph, and deep SCMs judge its fit."""
