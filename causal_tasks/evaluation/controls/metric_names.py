"""This module names the scores on control columns, for code that ranks and shows them."""

# This metric combines the other two, and methods are ranked on controls by it.
CONTROL_F1 = "control_f1"
# A metric's sign is 1 if higher is better and -1 if lower is.
CONTROL_SIGNS = {"decoys_kept": -1, "planted_found": 1, CONTROL_F1: 1}
