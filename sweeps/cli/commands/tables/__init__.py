"""These commands answer a question about one table. They need neither a spec nor Ray."""
