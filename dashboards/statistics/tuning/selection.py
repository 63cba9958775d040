"""This module chooses among scored settings, and keeps the defaults unless another is better beyond selection noise."""

import math

import numpy as np

from dashboards.statistics.summary import ROUNDING_ERROR


def choose_setting(scores: np.ndarray, default_row: int | None) -> int:
    """Return the row with the best mean score if it beats the defaults beyond selection noise, and else their row.

    The best of many noisy means is too high, so its lead over the defaults proves little. The choice itself is
    therefore cross-validated: each column in turn scores the setting that is best on the other columns. The defaults
    are kept unless the mean of those gains is more than its standard error. A single column cannot show that.

    Args:
        scores: The scores, with a row for each setting and a column for each independent unit, such as a data set or a
            seed. Higher is better. A row with a missing value (NaN) is never chosen.
        default_row: The row of the defaults. If it is None, or that row has a missing value, the best row is returned.

    Raises:
        ValueError: If no row is complete.
    """
    complete_rows = np.flatnonzero(~np.isnan(scores).any(axis=1))
    if not scores.size or not complete_rows.size:
        raise ValueError("No setting has a score on every unit, so none can be chosen.")
    best_row = int(complete_rows[scores[complete_rows].mean(axis=1).argmax()])
    if default_row is None or default_row not in complete_rows:
        return best_row
    unit_count = scores.shape[1]
    if unit_count < 2:
        return default_row
    gains = _cross_validate_choice(scores[complete_rows] - scores[default_row])
    standard_error = gains.std(ddof=1) / math.sqrt(unit_count)
    return best_row if gains.mean() > standard_error + ROUNDING_ERROR else default_row


def _cross_validate_choice(gains: np.ndarray) -> np.ndarray:
    """Return each column's gain under the setting that is best on the other columns. Tied settings are averaged."""
    totals_of_others = gains.sum(axis=1, keepdims=True) - gains
    is_best = totals_of_others >= totals_of_others.max(axis=0) - ROUNDING_ERROR
    return np.asarray((gains * is_best).sum(axis=0) / is_best.sum(axis=0))
