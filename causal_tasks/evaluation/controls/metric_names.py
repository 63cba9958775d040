"""The names of the scores on control columns, for code that ranks and shows them."""

# The metric that combines the other two, and by which methods are ranked on controls.
CONTROL_F1 = "control_f1"
# Each metric, with 1 if higher is better and -1 if lower is.
CONTROL_SIGNS = {"decoys_kept": -1, "planted_found": 1, CONTROL_F1: 1}
