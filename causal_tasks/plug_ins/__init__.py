"""A user's own methods, simulators and metrics: finding their code, hashing it, and running what was hashed."""
