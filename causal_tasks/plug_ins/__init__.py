"""This package finds and hashes a user's own methods, simulators and metrics, and runs the code that it hashed."""
