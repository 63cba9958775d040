"""This package trains the networks of `calibrated`: `python -m scripts.edge_model tables`, or `series`.

`tables.py` and `series.py` draw simulated data, and `priors.py` draws priors for them. `examples.py` measures them just
as `calibrated` would, and `training.py` fits the networks. `pins.py` records the outcome for a test.

The numbers in the simulators describe the training distribution: they are the probabilities of its variants and the
ranges of its parameters. The shipped weights can only be reproduced with the same draws in the same order. That is why
some values are drawn even where they then go unused.
"""
