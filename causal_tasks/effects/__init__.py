"""From a graph to an answer: whether it fits the rows, and the effect of one variable on another."""
