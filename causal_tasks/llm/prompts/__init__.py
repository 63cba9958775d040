"""This package writes the questions for an LLM, and reads its answers."""
