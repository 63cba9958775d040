"""This module tests whether two sets of scores differ, and corrects the p-values for multiple comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

from dashboards.statistics.summary import Estimate, estimate_mean

SIGNIFICANCE_LEVEL = 0.05
# Scores that differ by less than this are the same score, rounded differently.
ROUNDING_ERROR = 1e-12
# In a larger family of tests, Holm's factors are almost the same as Bonferroni's, which is cheaper to apply.
_MAX_HOLM_FAMILY_SIZE = 100_000


@dataclass(frozen=True)
class Difference(Estimate):
    """A `Difference` estimates one mean minus another, and tests whether that is zero.

    Attributes:
        p: The two-sided p-value. It is None if no test is possible, as with a single pair.
        adjusted_p: The p-value after `apply_holm_correction`. It is None until then.
    """

    p: float | None = None
    adjusted_p: float | None = None

    @property
    def sign(self) -> int:
        """This is the sign of a difference that is significant after the correction, and otherwise 0."""
        if self.adjusted_p is not None and self.adjusted_p < SIGNIFICANCE_LEVEL:
            return int(np.sign(self.mean))
        return 0


def compute_paired_difference(first: Mapping[int, float], second: Mapping[int, float]) -> Difference | None:
    """Return the first scores minus the second, over the keys that both have, or None if they share no key.

    The p-value is from Student's paired t test. That is undefined if all the differences are equal, and a sign test
    then takes its place.
    """
    differences = np.array([first[key] - second[key] for key in first if key in second])
    count = len(differences)
    if count == 0:
        return None
    differences[np.abs(differences) < ROUNDING_ERROR] = 0
    average = estimate_mean(differences.tolist())
    if count < 2:
        p = None
    elif np.ptp(differences) < ROUNDING_ERROR:
        p = 1.0 if differences[0] == 0 else float(stats.binomtest(count, count).pvalue)
    else:
        p = float(stats.ttest_1samp(differences, 0).pvalue)
    return Difference(average.mean, count, average.half_width, p)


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
    if family_size > _MAX_HOLM_FAMILY_SIZE:
        adjusted = np.minimum(np.array(p_values) * family_size, 1)
    else:
        unmade_tests = [1.0] * (family_size - len(p_values))
        adjusted = multipletests(p_values + unmade_tests, method="holm")[1]
    remaining = iter(adjusted)
    corrected: list[Difference | None] = []
    for difference in differences:
        if difference and difference.p is not None:
            corrected.append(replace(difference, adjusted_p=float(next(remaining))))
        else:
            corrected.append(difference)
    return corrected
