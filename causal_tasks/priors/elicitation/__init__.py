"""This package asks an LLM for a prior, by one of several strategies."""
