"""This package defines priors, which are beliefs about edges, and gets them from files, experts and LLMs."""
