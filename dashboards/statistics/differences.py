"""Whether two configurations differ, over their seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

from dashboards.statistics.summary import Estimate, estimate

LEVEL = 0.05
# Scores that differ by less are the same score, rounded differently.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Difference(Estimate):
    """The first less the second. `p` is None with fewer than two pairs, and `adjusted_p` until `holm` has set it."""

    p: float | None = None
    adjusted_p: float | None = None

    @property
    def sign(self) -> int:
        """0 unless it is significant after the correction."""
        return int(np.sign(self.mean)) if self.adjusted_p is not None and self.adjusted_p < LEVEL else 0


def paired(first: Mapping[int, float], second: Mapping[int, float]) -> Difference | None:
    """Student's paired t test over the seeds that both have. Equal differences leave it undefined: a sign test then."""
    gaps = np.array([first[seed] - second[seed] for seed in first if seed in second])
    if not len(gaps):
        return None
    gaps[np.abs(gaps) < _ROUNDING] = 0
    found = Difference(**vars(estimate(gaps.tolist())))
    if len(gaps) < 2:
        return found
    if np.ptp(gaps) < _ROUNDING:
        return replace(found, p=float(stats.binomtest(len(gaps), len(gaps)).pvalue) if gaps[0] else 1.0)
    return replace(found, p=float(stats.ttest_1samp(gaps, 0).pvalue))


def unpaired(first: Sequence[float], second: Sequence[float]) -> Difference | None:
    """Welch's test. `count` is the smaller sample's."""
    if not first or not second:
        return None
    found = Difference(float(np.mean(first) - np.mean(second)), min(len(first), len(second)), None)
    if found.count < 2 or max(np.ptp(first), np.ptp(second)) < _ROUNDING:
        return found
    test = stats.ttest_ind(first, second, equal_var=False)
    return replace(found, half_width=float(test.confidence_interval().high - found.mean), p=float(test.pvalue))


def holm(differences: Sequence[Difference | None], family: int = 0) -> list[Difference | None]:
    """`family` counts the tests that might have been made, where these were picked after seeing the data."""
    tested = [each.p for each in differences if each and each.p is not None]
    if not tested:
        return list(differences)
    if family > 100_000:
        # Holm's steps would change the factor by next to nothing.
        adjusted = iter(np.minimum(np.array(tested) * family, 1))
    else:
        adjusted = iter(multipletests([*tested, *[1.0] * (family - len(tested))], method="holm")[1])
    return [
        replace(each, adjusted_p=float(next(adjusted))) if each and each.p is not None else each for each in differences
    ]
