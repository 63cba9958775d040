"""This module checks whether a baseline predicts a node's held-out rows better than the model does."""

from collections.abc import Mapping

import numpy as np
from scipy.special import entr

from causal_tasks.dscm.verdict.checks.outcome import Outcome, estimate_mean

# These are in nats per row. With normal noise, they are the costs of missing the mean by 0.2 and 0.45 of its spread.
_NEGLIGIBLE_SHORTFALL = 0.02
_SERIOUS_SHORTFALL = 0.1
# One row counts for at most this many nats towards failing or towards passing, so that an outlier decides neither.
_MAX_NATS_OF_ROW = 5.0
# A node can pass only if this many held-out rows differ from its commonest value.
_MIN_UNUSUAL_ROWS = 10


def check_likelihood(shortfalls: Mapping[str, np.ndarray], values: np.ndarray, units: np.ndarray) -> Outcome:
    """Test how far the model falls short of each baseline, row by row.

    Args:
        shortfalls: For each baseline, under the words that name it, its log-likelihood of each held-out row less the
            model's.
        values: The node's value in each held-out row.
        units: The number of each held-out row's unit.
    """
    unusual_rows = len(values) - np.unique(values, return_counts=True)[1].max()
    can_pass = unusual_rows >= _MIN_UNUSUAL_ROWS
    scale = _scale_limits(unusual_rows / len(values)) if can_pass else 1.0
    p_values = []
    upper_bounds = []
    for by_row in shortfalls.values():
        at_least = estimate_mean(np.minimum(by_row, _MAX_NATS_OF_ROW), units)
        at_most = estimate_mean(np.maximum(by_row, -_MAX_NATS_OF_ROW), units)
        p_values.append(at_least.test_above(scale * _NEGLIGIBLE_SHORTFALL))
        upper_bounds.append(at_most.compute_upper_bound())
    best_baseline = max(shortfalls, key=lambda baseline: shortfalls[baseline].mean())
    shortfall = estimate_mean(shortfalls[best_baseline], units)
    finding = (
        f"The {best_baseline} predicts the held-out rows better, "
        f"by {shortfall.value:.2f} ± {shortfall.standard_error:.2f} nats a row."
    )
    p_value = min(len(p_values) * min(p_values), 1.0)
    excludes_serious = can_pass and max(upper_bounds) < scale * _SERIOUS_SHORTFALL
    return Outcome(p_value, excludes_serious, shortfall.value, finding)


def _scale_limits(unusual_share: float) -> float:
    """Return the factor for both limits. A rare outcome has few nats to lose, so they shrink with its entropy."""
    share = min(unusual_share, 0.5)
    return float((entr(share) + entr(1 - share)) / np.log(2))
