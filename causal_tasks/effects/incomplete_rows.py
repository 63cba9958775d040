"""An effect from a table with gaps: by weighting the complete rows where that is sound, and else by imputation."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.effects.estimators.covariate_terms import make_curves
from causal_tasks.effects.estimators.sample import Estimate
from causal_tasks.effects.estimators.selection import find_threshold, orthonormalise, project_out

_FALSE_ALARMS = 0.02
_MIN_CHANCE = 0.05
_CURVES = 5
_MIN_INCOMPLETE = 5
# In standard errors of their difference.
_DISAGREEMENT = 2.0


def weigh_complete_rows(dataset: Dataset, regressors: Sequence[int], outcome: int) -> np.ndarray | None:
    """Return each row's inverse probability of being complete, or None if complete rows would bias a regression.

    They do not bias it if only its own regressors decide which rows are complete (Little, 1992). The weights then
    restore the population over which the effect is averaged.

    Args:
        dataset: A table with gaps.
        regressors: The positions of the cause and of what is adjusted for.
        outcome: Its position.
    """
    is_present = [dataset.design.find_usable_rows(dataset.rows, [at], ()) for at in range(len(dataset.names))]
    is_complete = dataset.design.find_usable_rows(dataset.rows, [*regressors, outcome], ())
    if min(is_complete.sum(), (~is_complete).sum()) < _MIN_INCOMPLETE:
        return np.ones(dataset.rows) if is_complete.mean() > 0.5 else None
    whole = [at for at in regressors if is_present[at].all()]
    controls = np.column_stack(
        [np.ones(dataset.rows), *(_describe(dataset, at, is_present[at], _CURVES) for at in whole)]
    )
    others = [at for at in range(len(dataset.names)) if at not in whole]
    threshold = find_threshold(2 * len(others), _FALSE_ALARMS)
    for at in others:
        rows = is_present[at]
        if _predicts(_describe(dataset, at, rows, 1), is_complete[rows], controls[rows], threshold):
            return None
    if not _predicts(controls[:, 1:], is_complete, controls[:, :1], find_threshold(controls.shape[1], _FALSE_ALARMS)):
        return np.ones(dataset.rows)
    chances = LogisticRegression(max_iter=1000).fit(controls, is_complete).predict_proba(controls)[:, 1]
    return np.asarray(1 / np.maximum(chances, _MIN_CHANCE))


def _describe(dataset: Dataset, column: int, rows: np.ndarray, curves: int) -> np.ndarray:
    values = dataset.values[rows, column]
    if dataset.names[column] in dataset.levels:
        return standardise((values[:, None] == np.unique(values)) * 1.0)
    values = standardise(values)
    return np.column_stack([values, *make_curves(values)[:curves]])


def _predicts(columns: np.ndarray, is_complete: np.ndarray, controls: np.ndarray, threshold: float) -> bool:
    """Whether a robust score test finds that any of the columns tells which rows are complete, beyond the controls."""
    basis = orthonormalise(controls)
    products = project_out(basis, columns) * project_out(basis, is_complete * 1.0)[:, None]
    return bool((products.sum(axis=0) ** 2 > threshold * (products**2).sum(axis=0) + 1e-12).any())


def pool_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Pool the estimates of several imputations by Rubin's (1987) rules."""
    values = np.array([each.value for each in estimates])
    within = float(np.mean([each.error**2 for each in estimates]))
    between = (1 + 1 / len(values)) * values.var(ddof=1)
    share = between / max(within + between, 1e-300)
    complete = float(np.mean([each.freedom for each in estimates]))
    freedom = 1 / (share**2 / (len(values) - 1) + (1 - share) ** 2 / complete)
    robustness = float(np.mean([each.robustness for each in estimates]))
    first = estimates[0]
    return Estimate(float(values.mean()), math.sqrt(within + between), freedom, first.rows, robustness, first.notes)


def disagree(imputed: Estimate, complete: Estimate) -> bool:
    """Return whether imputation moved a sound estimate by more than its further rows could (Hausman, 1978)."""
    variance = max(complete.error**2 - imputed.error**2, 0.1 * complete.error**2)
    return abs(imputed.value - complete.value) > _DISAGREEMENT * math.sqrt(variance)
