"""These sections of a report show how well each method scored."""
