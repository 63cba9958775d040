"""Cross-fitted, doubly robust estimates, through DoubleML (Chernozhukov et al., 2018)."""

import warnings
from typing import Self

import doubleml
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from causal_tasks.effects.estimators import Estimate, Regression, linear, robustness
from causal_tasks.errors import InputError
from causal_tasks.randomness import stream

_FOLDS, _LEAST_ROWS, _MOST_GROUPS = 5, 100, 100
_LEAST_OF_A_LEVEL = 20


class _Learner(RegressorMixin, BaseEstimator):
    """A line, then splines on what it leaves, then trees. Trees alone would leave part of a strong confounder in."""

    def fit(self, inputs: np.ndarray, target: np.ndarray) -> Self:
        splines = make_pipeline(_splines(), RidgeCV(np.geomspace(1e-3, 1e4, 15)))
        trees = HistGradientBoostingRegressor(max_depth=3, early_stopping=True, n_iter_no_change=5, random_state=0)
        self.stages_ = [LinearRegression(), splines, trees]
        for stage in self.stages_:
            target = target - stage.fit(inputs, target).predict(inputs)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(sum(stage.predict(inputs) for stage in self.stages_))


def _splines() -> SplineTransformer:
    return SplineTransformer(n_knots=6, extrapolation="linear")


def doubly_robust(regression: Regression, seed: int) -> tuple[Estimate, list[str]]:
    """The average effect of a two-valued cause, by AIPW, or the slope of a partially linear model; with notes.

    Raises:
        InputError: For a series, or too few rows.
    """
    groups, cause = regression.groups, regression.cause
    covariates = np.hstack([regression.covariates, groups[:, None] == np.arange(1, groups.max() + 1)])
    if not covariates.size:
        return linear(regression), []
    levels, codes, counts = np.unique(cause, return_inverse=True, return_counts=True)
    is_binary = len(levels) == 2
    if (
        regression.overlap
        or groups.max() >= _MOST_GROUPS
        or len(cause) < _LEAST_ROWS
        or (is_binary and counts.min() < _LEAST_OF_A_LEVEL)
    ):
        raise InputError(
            f"The estimator 'doubly_robust' needs {_LEAST_ROWS} independent rows in fewer than {_MOST_GROUPS} groups, "
            f"with {_LEAST_OF_A_LEVEL} of each level of a two-valued cause. Use 'linear'."
        )
    data = doubleml.DoubleMLData.from_arrays(covariates, regression.outcome, codes if is_binary else cause)
    if is_binary:
        propensity = make_pipeline(_splines(), LogisticRegression(C=3, max_iter=1000))
        model = doubleml.DoubleMLIRM(data, _Learner(), propensity, draw_sample_splitting=False)
    else:
        model = doubleml.DoubleMLPLR(data, _Learner(), _Learner(), draw_sample_splitting=False)
    folds = (StratifiedKFold if is_binary else KFold)(
        _FOLDS, shuffle=True, random_state=stream(seed, "folds").integers(2**32)
    )
    model.set_sample_splitting(list(folds.split(covariates, codes)))
    with warnings.catch_warnings(action="ignore"):
        model.fit()
    fitted, value, notes = {name: each.ravel() for name, each in model.predictions.items()}, float(model.coef[0]), []
    surprise = (codes if is_binary else cause) - fitted["ml_m"]
    if is_binary:
        left = regression.outcome - np.where(codes, fitted["ml_g1"], fitted["ml_g0"])
        if (extreme := np.mean(np.abs(fitted["ml_m"] - 0.5) > 0.48)) > 0.05:
            notes.append(f"In {extreme:.0%} of the rows one level is nearly certain, so the estimate extrapolates.")
    else:
        left = regression.outcome - fitted["ml_l"] - value * surprise
    step, strength = (
        float(np.ptp(levels)) if is_binary else 1,
        robustness(value * float(np.linalg.norm(surprise)), left),
    )
    return Estimate(value / step, float(model.se[0]) / step, rows=len(cause), robustness=strength), notes
