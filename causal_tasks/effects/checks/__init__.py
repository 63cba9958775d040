"""Whether a graph fits the rows."""
