"""This module tests whether two sets of scores differ, and corrects the p-values for multiple comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from dashboards.statistics.summary import ROUNDING_ERROR, Estimate, estimate_mean

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Difference(Estimate):
    """A `Difference` estimates one mean minus another, and tests whether that is zero.

    Attributes:
        p: The two-sided p-value. It is None if no test is possible, as with a single pair.
        adjusted_p: The p-value after `apply_holm_correction`. It is None until then.
        family_size: The number of comparisons for which `adjusted_p` is corrected.
        is_constant: Whether there are several pairs, and all of them differ by the same amount. Such a difference has
            no interval, since no spread was seen from which to estimate one.
    """

    p: float | None = None
    adjusted_p: float | None = None
    family_size: int = 1
    is_constant: bool = False

    def get_range(self, metric: str) -> tuple[float, float]:
        """Return the lowest and the highest difference that two values of the metric can have."""
        minimum, maximum = super().get_range(metric)
        return minimum - maximum, maximum - minimum

    @property
    def is_lost_to_correction(self) -> bool:
        """This is true if the interval excludes zero, and yet the difference is not significant once corrected."""
        if self.is_constant or self.p is None or self.adjusted_p is None:
            return False
        return self.p < SIGNIFICANCE_LEVEL <= self.adjusted_p

    @property
    def is_unproven_constant(self) -> bool:
        """This is true if every pair has the same gap, but the pairs are too few for a sign test or allow no test."""
        return self.is_constant and self.mean != 0 and not self.sign

    @property
    def sign(self) -> int:
        """This is the sign of a difference that is significant after the correction, and otherwise 0."""
        if self.adjusted_p is not None and self.adjusted_p < SIGNIFICANCE_LEVEL:
            return int(np.sign(self.mean))
        return 0


def compute_paired_difference(
    first: Mapping[int, float], second: Mapping[int, float], is_one_table: bool = False
) -> Difference | None:
    """Return the first scores minus the second, over the keys that both have, or None if they share no key.

    Args:
        first: Scores by seed.
        second: Other scores by seed.
        is_one_table: Whether all the seeds use the same real table.
    """
    differences = [first[key] - second[key] for key in first if key in second]
    return estimate_difference(differences, is_one_table) if differences else None


def estimate_difference(paired_differences: Sequence[float], is_one_table: bool = False) -> Difference:
    """Return the mean of one or more paired differences, with Student's t test of whether it is zero.

    That test is undefined if all the differences are equal, and a sign test then takes its place. If they all come
    from one real table, there is no test, because the seeds have only repeated a single observation.
    """
    differences = np.array(paired_differences, dtype=float)
    differences[np.abs(differences) < ROUNDING_ERROR] = 0
    average = estimate_mean(differences.tolist())
    count = average.count
    if count < 2:
        return Difference(average.mean, count, half_width=None)
    if np.ptp(differences) >= ROUNDING_ERROR:
        return Difference(average.mean, count, average.half_width, float(stats.ttest_1samp(differences, 0).pvalue))
    if average.mean == 0:
        p = 1.0
    elif is_one_table:
        p = None
    else:
        p = float(stats.binomtest(count, count).pvalue)
    return Difference(average.mean, count, half_width=None, p=p, is_constant=True)


def compute_unpaired_difference(first: Sequence[float], second: Sequence[float]) -> Difference | None:
    """Return the first sample's mean minus the second's, with Welch's test, or None if either sample is empty.

    The result's `count` is the size of the smaller sample.
    """
    if not first or not second:
        return None
    mean = float(np.mean(first) - np.mean(second))
    count = min(len(first), len(second))
    if count < 2 or max(np.ptp(first), np.ptp(second)) < ROUNDING_ERROR:
        return Difference(mean, count, half_width=None)
    test = stats.ttest_ind(first, second, equal_var=False)
    return Difference(mean, count, half_width=float(test.confidence_interval().high - mean), p=float(test.pvalue))


def apply_holm_correction(differences: Sequence[Difference | None], family_size: int = 0) -> list[Difference | None]:
    """Return the differences in the same order, with `adjusted_p` set on those that have a p-value.

    Args:
        differences: The comparisons to correct together. A None stands for one that could not be made.
        family_size: The number of tests that might have been made, if these were picked after seeing the data.
    """
    p_values = [difference.p for difference in differences if difference and difference.p is not None]
    if not p_values:
        return list(differences)
    family_size = max(family_size, len(p_values))
    # statsmodels' `multipletests` collects garbage on every call, which takes seconds while a large sweep is loaded.
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    factors = family_size - np.arange(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(factors * np.array(p_values)[order]), 1)
    remaining = iter(adjusted)
    corrected: list[Difference | None] = []
    for difference in differences:
        if difference and difference.p is not None:
            corrected.append(replace(difference, adjusted_p=float(next(remaining)), family_size=family_size))
        else:
            corrected.append(difference)
    return corrected
