"""This package runs `calibrated` on a table that is not a time series.

`fitting.py` drives it. `analysis.py` studies the data alone, with `score_posterior.py` and `fit_checks.py`, and
`pair_features.py` measures each pair under a prior. `side_effects.py` serves experiments that shift more than their
targets. `single_score.py` is the path of `robust: false`.
"""
