"""This package turns a table and the keywords of `effect` into the causal questions that they ask."""
