"""This package runs tasks. It holds the local executor, the Ray executor, and the code that their workers run."""
