"""These sections of a report show the graphs that were found, and the models that were fitted."""
