"""This package reads and checks a spec, with its data sets, priors and LLMs."""
