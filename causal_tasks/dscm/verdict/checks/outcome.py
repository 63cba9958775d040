"""This module defines what a check finds, and estimates means over rows that may come in groups.

No fitted model is exactly right, so no check tests whether it is. Each has two limits for the size of a misfit. A node
fails if the rows show that its misfit is more than negligible, and passes if they show that it is less than serious.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

# This is the chance of calling any node of a model poor, if the misfits of all are negligible.
SIGNIFICANCE_LEVEL = 0.05
_CONFIDENCE = 0.95


class Outcome(NamedTuple):
    """An `Outcome` holds what one check found for one node.

    Attributes:
        p_value: The p-value of the hypothesis that the misfit is negligible. It allows for the check's own several
            tests, but not for other checks or nodes.
        excludes_serious: Whether the rows rule out a serious misfit, with 95% confidence.
        size: The estimated size of the misfit.
        finding: A sentence that describes the clearest misfit, however small that is.
    """

    p_value: float
    excludes_serious: bool
    size: float
    finding: str


class Mean(NamedTuple):
    """A `Mean` is an estimate with its standard error, and the degrees of freedom of that error."""

    value: float
    standard_error: float
    freedom: float

    def test_above(self, limit: float) -> float:
        """Return the p-value of the hypothesis that the true mean is at most `limit`."""
        if not self.standard_error:
            return float(self.value <= limit)
        return float(stdtr(self.freedom, (limit - self.value) / self.standard_error))

    def compute_upper_bound(self) -> float:
        """Return the true mean's one-sided 95% upper bound."""
        return self.value + float(stdtrit(self.freedom, _CONFIDENCE)) * self.standard_error


def estimate_mean(values: np.ndarray, units: np.ndarray) -> Mean:
    """Return the mean over the rows, with a standard error that lets the rows of one unit depend on each other.

    Args:
        values: A number for each row.
        units: The number of each row's unit, counting from 0. There must be at least two units.
    """
    mean = values.mean()
    unit_count = count_effective_units(units)
    unit_sums = np.bincount(units, values - mean)
    variance = unit_count / (unit_count - 1) * (unit_sums @ unit_sums) / len(values) ** 2
    return Mean(float(mean), float(np.sqrt(variance)), unit_count - 1)


def count_effective_units(units: np.ndarray) -> float:
    """Return the number of equal units that would be as informative as these, which is lower if a few are large."""
    sizes = np.bincount(units)
    return float(len(units) ** 2 / max(int(sizes @ sizes), 1))
