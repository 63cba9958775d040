"""How `calibrated` turns a prior's claim about a pair, and that pair's data, into edge probabilities."""
