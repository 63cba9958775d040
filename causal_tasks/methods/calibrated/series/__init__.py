"""This package runs `calibrated` on a time series.

`fitting.py` drives it. `analysis.py` studies the data alone: `lag_posterior.py` averages over the graphs within one
step, under the score of `lag_scores.py`, which chooses each family's lagged parents by `stepwise.py`.
`diagnostics.py` adds checks that need no graph. `pair_features.py` gathers each pair's measurements, and `decision.py`
chooses the summary graph and its lags.
"""
