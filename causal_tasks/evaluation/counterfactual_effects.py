"""This module measures how far counterfactual rows lie from the observed ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.structure.variables import Variable

_EFFECT_COLUMNS = ["node", "measure", "observed", "counterfactual", "effect", "effect_low", "effect_high"]
_TEST_COLUMNS = ["cohens_d", "welch_t", "welch_p"]
# A two-sided 95% interval ends at this quantile.
_UPPER_QUANTILE = 0.975


def tabulate_effects(
    observed: pd.DataFrame,
    counterfactual: pd.DataFrame,
    variables: Sequence[Variable],
    refitted: Sequence[pd.DataFrame] = (),
    variance_share: float = 1,
) -> pd.DataFrame:
    """Tabulate the mean effect of an intervention on each node, or on each level of a categorical node.

    Args:
        observed: The observed rows.
        counterfactual: The same rows under the intervention.
        variables: The model's variables.
        refitted: Columns of the counterfactual rows under each refit of the model. Only these columns get a 95%
            interval, which covers the model's error and the rows' own spread.
        variance_share: The model's error variance, as a share of the refits' mean squared distance from the model.

    Returns:
        A table with the effect, its interval, Cohen's d and Welch's test. The test takes the two sets of rows as
        independent samples, and the model as right. A figure that is undefined is missing.
    """
    rows = []
    for variable in variables:
        observed_measures = _compute_measures(variable, observed)
        counterfactual_measures = _compute_measures(variable, counterfactual)
        refit_measures = [_compute_measures(variable, frame) for frame in refitted if variable.name in frame]
        for measure, before in observed_measures.items():
            after = counterfactual_measures[measure]
            refit_effects = [(measures[measure] - before).mean() for measures in refit_measures]
            interval = _compute_interval(after - before, refit_effects, variance_share)
            rows.append({"node": variable.name, "measure": measure, **_compare_means(before, after), **interval})
    return pd.DataFrame(rows, columns=[*_EFFECT_COLUMNS, *_TEST_COLUMNS])


def _compute_measures(variable: Variable, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return, for each measure of a variable, the number in each row whose mean is that measure."""
    numbers = encode_column(variable, frame[variable.name], "")
    if variable.shape:
        return {"mean brightness": numbers.mean(axis=(1, 2), dtype=np.float64)}
    if variable.levels:
        return {
            f"share of {level}": (numbers == position).astype(np.float64)
            for position, level in enumerate(variable.levels)
        }
    return {"mean": numbers}


def _compute_interval(changes: np.ndarray, refit_effects: Sequence[float], variance_share: float) -> dict[str, float]:
    """Return the ends of the 95% interval of the mean change, or nothing if there are fewer than two refits."""
    if len(refit_effects) < 2:
        return {}
    rows = len(changes)
    effect = float(changes.mean())
    model_variance = variance_share * np.mean(np.subtract(refit_effects, effect) ** 2)
    model_margin = stats.t.ppf(_UPPER_QUANTILE, len(refit_effects) - 1) * np.sqrt(model_variance)
    # A single row is asked about for itself, so it has no sampling error.
    sampling_margin = 0.0
    if rows > 1:
        sampling_margin = stats.t.ppf(_UPPER_QUANTILE, rows - 1) * changes.std(ddof=1) / np.sqrt(rows)
    margin = float(np.hypot(model_margin, sampling_margin))
    return {"effect_low": effect - margin, "effect_high": effect + margin}


def _compare_means(before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    rows = len(before)
    effect = (after - before).mean()
    figures = {"observed": before.mean(), "counterfactual": after.mean(), "effect": effect}
    if rows < 2:
        return figures
    # Rounding can give constant values a standard deviation above 0, so their range is tested first.
    spread_before = before.std(ddof=1) if np.ptp(before) else 0.0
    spread_after = after.std(ddof=1) if np.ptp(after) else 0.0
    if spread_before or spread_after:
        figures["cohens_d"] = effect / np.sqrt((spread_before**2 + spread_after**2) / 2)
        figures["welch_t"], figures["welch_p"] = stats.ttest_ind_from_stats(
            after.mean(), spread_after, rows, before.mean(), spread_before, rows, equal_var=False
        )
    return figures
