"""This package chooses the terms of the doubly robust estimator's regressions.

`covariate_terms` chooses those that are adjusted for, from the proposals of `candidates`. `effect_terms` chooses those
that involve the cause. Both use the forward selection in `selection`.
"""
