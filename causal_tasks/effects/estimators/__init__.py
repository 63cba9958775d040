"""This package estimates an effect and its standard error from some rows and the covariates to adjust for.

An estimator takes a `sample.Sample` and returns a `sample.Estimate`. There are two, `linear` and `doubly_robust`. Both
fit an `outcome_model`, read the effect from it in `contrast`, and take its standard error from `variance`.

The doubly robust estimator also chooses the model's `terms`, checks overlap in `propensity`, corrects the effect in
`balancing`, and reports on curves in `effect_shape`. `dynamic_panel` corrects either estimator in a short panel.
"""
