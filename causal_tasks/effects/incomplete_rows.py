"""This module allows for gaps, by weighting the complete rows where that is sound, and by pooling imputations."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.effects.estimators.terms.candidates import make_curves
from causal_tasks.effects.estimators.terms.selection import TINY, compute_threshold, orthonormalise, project_out

_FALSE_ALARM_RATE = 0.02
# This floor on the probability of being complete keeps a few rows from getting all the weight.
_MIN_PROBABILITY = 0.05
_CURVES_PER_REGRESSOR = 5
# With fewer complete or incomplete rows than this, what decides the gaps cannot be tested.
_MIN_ROWS_OF_EACH_KIND = 5
# A squared score below this size is a rounding error.
_MIN_SQUARED_SCORE = 1e-12
# Two estimates disagree if they differ by more than this many standard errors of their difference.
_MAX_AGREEING_Z = 2.0
# The variance of that difference counts as at least this share of the variance from the complete rows.
_MIN_RELATIVE_VARIANCE = 0.1


def weigh_complete_rows(dataset: Dataset, regressors: Sequence[int], outcome: int) -> np.ndarray | None:
    """Return each row's inverse probability of being complete, or None if complete rows would bias a regression.

    They do not bias it if only its own regressors decide which rows are complete (Little, 1992). The weights then
    restore the population over which the effect is averaged.

    Args:
        dataset: A table with gaps.
        regressors: The positions of the cause and of the columns that are adjusted for.
        outcome: The position of the outcome.
    """
    columns = range(len(dataset.names))
    has_value = [dataset.design.find_usable_rows(dataset.rows, [column], ()) for column in columns]
    is_complete = dataset.design.find_usable_rows(dataset.rows, [*regressors, outcome], ())
    ones = np.ones(dataset.rows)
    if min(is_complete.sum(), (~is_complete).sum()) < _MIN_ROWS_OF_EACH_KIND:
        return ones if is_complete.mean() > 0.5 else None

    full_regressors = [column for column in regressors if has_value[column].all()]
    features = [_make_features(dataset, column, has_value[column], _CURVES_PER_REGRESSOR) for column in full_regressors]
    controls = np.column_stack([ones, *features])
    other_columns = [column for column in columns if column not in full_regressors]
    # A numeric column is tested with two features: itself and one curve.
    threshold = compute_threshold(2 * len(other_columns), _FALSE_ALARM_RATE)
    for column in other_columns:
        rows = has_value[column]
        column_features = _make_features(dataset, column, rows, curve_count=1)
        if _can_predict_completeness(column_features, is_complete[rows], controls[rows], threshold):
            return None

    threshold = compute_threshold(controls.shape[1], _FALSE_ALARM_RATE)
    if not _can_predict_completeness(controls[:, 1:], is_complete, controls[:, :1], threshold):
        return ones
    model = LogisticRegression(max_iter=1000).fit(controls, is_complete)
    probabilities = model.predict_proba(controls)[:, 1]
    return np.asarray(1 / np.maximum(probabilities, _MIN_PROBABILITY))


def _make_features(dataset: Dataset, column: int, rows: np.ndarray, curve_count: int) -> np.ndarray:
    """Return the indicators of a category, or a number with its first curves, as standardised columns."""
    values = dataset.values[rows, column]
    if dataset.names[column] in dataset.levels:
        return standardise((values[:, None] == np.unique(values)).astype(float))
    values = standardise(values)
    return np.column_stack([values, *make_curves(values)[:curve_count]])


def _can_predict_completeness(
    features: np.ndarray, is_complete: np.ndarray, controls: np.ndarray, threshold: float
) -> bool:
    """Return whether a robust score test finds that any feature tells which rows are complete, given the controls."""
    basis = orthonormalise(controls)
    products = project_out(basis, features) * project_out(basis, is_complete.astype(float))[:, None]
    squared_scores = products.sum(axis=0) ** 2
    variances = (products**2).sum(axis=0)
    return bool((squared_scores > threshold * variances + _MIN_SQUARED_SCORE).any())


def pool_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Pool the estimates of several imputations by Rubin's (1987) rules."""
    count = len(estimates)
    values = np.array([estimate.value for estimate in estimates])
    within_variance = float(np.mean([estimate.standard_error**2 for estimate in estimates]))
    between_variance = (1 + 1 / count) * values.var(ddof=1)
    between_share = between_variance / max(within_variance + between_variance, TINY)
    complete_freedom = float(np.mean([estimate.degrees_of_freedom for estimate in estimates]))
    return Estimate(
        value=float(values.mean()),
        standard_error=math.sqrt(within_variance + between_variance),
        degrees_of_freedom=1 / (between_share**2 / (count - 1) + (1 - between_share) ** 2 / complete_freedom),
        rows=estimates[0].rows,
        robustness=float(np.mean([estimate.robustness for estimate in estimates])),
        notes=estimates[0].notes,
    )


def is_imputation_biased(imputed: Estimate, complete: Estimate) -> bool:
    """Return whether imputation moved a sound estimate by more than its further rows could (Hausman, 1978)."""
    complete_variance = complete.standard_error**2
    variance = max(complete_variance - imputed.standard_error**2, _MIN_RELATIVE_VARIANCE * complete_variance)
    return abs(imputed.value - complete.value) > _MAX_AGREEING_Z * math.sqrt(variance)
