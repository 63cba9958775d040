"""How far counterfactual rows lie from the observed ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from causal_tasks.dscm.cells import numbers_in
from causal_tasks.dscm.structure.variables import Variable

_COLUMNS = ["node", "measure", "observed", "counterfactual", "effect", "effect_low", "effect_high"]
_TESTS = ["cohens_d", "welch_t", "welch_p"]


def effects(
    observed: pd.DataFrame,
    counterfactual: pd.DataFrame,
    variables: Sequence[Variable],
    refitted: Sequence[pd.DataFrame] = (),
    variance_share: float = 1,
) -> pd.DataFrame:
    """A row for each node, or for each level of a categorical one. A figure that is undefined is missing.

    Args:
        observed: The rows.
        counterfactual: The same rows under the model.
        variables: The model's.
        refitted: Columns of those rows under refits of it. Only they get a 95% interval, of the model's error and of
            the rows' own spread.
        variance_share: The model's error variance, as a share of the refits' mean squared distance from it.

    Returns:
        With Welch's test, which takes the two sets of rows as independent samples, and the model as right.
    """
    rows = []
    for variable in variables:
        frames = observed, counterfactual, *(frame for frame in refitted if variable.name in frame)
        measured = (measures(variable, numbers_in(variable, frame[variable.name], "")) for frame in frames)
        for (measure, old), (_, new), *others in zip(*measured, strict=True):
            interval = _interval(new - old, [(each - old).mean() for _, each in others], variance_share)
            rows.append({"node": variable.name, "measure": measure, **_compared(old, new), **interval})
    return pd.DataFrame(rows, columns=[*_COLUMNS, *_TESTS])


def measures(variable: Variable, numbers: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if variable.shape:
        yield "mean brightness", numbers.mean(axis=(1, 2), dtype=np.float64)
    elif variable.levels:
        yield from ((f"share of {level}", 1.0 * (numbers == at)) for at, level in enumerate(variable.levels))
    else:
        yield "mean", numbers


def _interval(change: np.ndarray, refitted: Sequence[float], variance_share: float) -> dict[str, float]:
    """A single row is asked about for itself, and stands for no others."""
    if len(refitted) < 2:
        return {}
    count, effect = len(change), float(change.mean())
    of_the_model = stats.t.ppf(0.975, len(refitted) - 1) * np.sqrt(
        variance_share * np.mean(np.subtract(refitted, effect) ** 2)
    )
    of_the_rows = stats.t.ppf(0.975, count - 1) * change.std(ddof=1) / np.sqrt(count) if count > 1 else 0
    margin = float(np.hypot(of_the_model, of_the_rows))
    return {"effect_low": effect - margin, "effect_high": effect + margin}


def _compared(old: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    change, count = new - old, len(old)
    found = {"observed": old.mean(), "counterfactual": new.mean(), "effect": change.mean()}
    if count < 2:
        return found
    before, after = (each.std(ddof=1) if np.ptp(each) else 0.0 for each in (old, new))
    if before or after:
        test = stats.ttest_ind_from_stats(new.mean(), after, count, old.mean(), before, count, equal_var=False)
        size = change.mean() / np.sqrt((before**2 + after**2) / 2)
        found |= dict(zip(_TESTS, (size, *test), strict=True))
    return found
