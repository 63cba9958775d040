"""Active learning: asking an expert only about the pairs that the data leave open."""
