"""An effect's size and standard error, given what to adjust for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.errors import InputError, quoted

_SPARE_ROWS = 5


class Estimate(NamedTuple):
    """`robustness` is the share of the variance left in both variables that a hidden cause needs to erase it."""

    value: float
    error: float
    freedom: float = math.inf
    rows: int = 0
    robustness: float = 0.0

    def quantile(self, share: float) -> float:
        """Of its t distribution."""
        return self.value + self.error * float(stats.t.ppf(share, self.freedom)) if self.error else self.value


@dataclass(frozen=True)
class Regression:
    """The rows for one estimate. `overlap` is how many later rows share an outcome's noise, in a series."""

    cause: np.ndarray
    outcome: np.ndarray
    covariates: np.ndarray
    groups: np.ndarray
    overlap: int = 0

    @classmethod
    def of(
        cls, dataset: Dataset, x: str, y: str, given: Sequence[str], unset: Sequence[str], overlap: int = 0
    ) -> "Regression":
        """On the rows that are complete for it, and in which none of `unset` was set.

        Raises:
            InputError: If too few are left, or if what is `given` determines the cause.
        """
        at = dataset.names.index
        columns = [at(name) for name in (x, y, *given)]
        rows = dataset.design.usable(dataset.rows, columns, [at(name) for name in unset])
        values, groups = dataset.values[:, columns][rows], dataset.design.groups
        blocks = [
            each[:, None] == np.unique(each)[1:] if name in dataset.levels else each
            for name, each in zip(given, values.T[2:], strict=True)
        ]
        groups = np.zeros(len(values), int) if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        covariates = np.column_stack([values[:, :0], *blocks])
        if len(values) < covariates.shape[1] + groups.max(initial=0) + 2 + _SPARE_ROWS:
            raise InputError(f"{len(values)} usable rows are too few to adjust for {quoted(given) or 'nothing'}.")
        found = cls(values[:, 0], values[:, 1], standardised(covariates), groups, overlap)
        if found.residuals(found.covariates)[0].std() <= 1e-7 * np.abs(found.cause).max():
            raise InputError(
                f"{x!r} does not vary given {quoted(given) or 'the rows that can be used'}, "
                f"so its effect cannot be estimated."
            )
        return found

    def residuals(self, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the cause and the outcome, on these covariates and the groups; and each row's leverage."""
        sizes, stacked = np.bincount(self.groups), np.column_stack([self.cause, self.outcome, covariates])
        stacked = (
            stacked - (np.array([np.bincount(self.groups, each) for each in stacked.T]).T / sizes[:, None])[self.groups]
        )
        basis, lengths, _ = np.linalg.svd(stacked[:, 2:], full_matrices=False)
        basis = basis[:, lengths > 1e-10 * math.sqrt(len(stacked))]
        cause, outcome = (stacked[:, :2] - basis @ (basis.T @ stacked[:, :2])).T
        return cause, outcome, (basis**2).sum(axis=1) + 1 / sizes[self.groups]


def linear(regression: Regression, covariates: np.ndarray | None = None) -> Estimate:
    """Least squares, with HC2 errors (MacKinnon and White, 1985), or Newey and West's in a series."""
    cause, outcome, leverage = regression.residuals(regression.covariates if covariates is None else covariates)
    spread, rows = cause @ cause, len(cause)
    left, freedom = outcome - (value := cause @ outcome / spread) * cause, rows - round(leverage.sum()) - 1
    scores = cause * left / np.sqrt(np.maximum(1 - leverage - cause**2 / spread, 1e-9))
    width = 2 * regression.overlap + 1
    variance = scores @ scores + 2 * sum((1 - lag / width) * scores[lag:] @ scores[:-lag] for lag in range(1, width))
    # Few rows carry the estimate if the cause is rare or heavy-tailed, and its error is then itself uncertain.
    effective = min(freedom, max(3 * spread**2 / (cause**4).sum() - 1, 1))
    return Estimate(
        float(value), math.sqrt(variance) / spread, effective, rows, robustness(value * math.sqrt(spread), left)
    )


def robustness(explained: float, left: np.ndarray) -> float:
    """Cinelli and Hazlett's (2020) robustness value, from the length of what the cause explains and what is left."""
    ratio = explained**2 / max(left @ left, 1e-300)
    return float(2 / (1 + math.sqrt(1 + 4 / ratio))) if ratio else 0.0


def depends_on_straight_lines(regression: Regression) -> bool:
    """Whether curves in the covariates move the estimate by more than its error."""
    numbers = regression.covariates[:, [len(np.unique(each)) > 2 for each in regression.covariates.T]]
    if not numbers.size or len(numbers) < 20 * numbers.shape[1]:
        return False
    hinges = [np.maximum(numbers - knots, 0) for knots in np.quantile(numbers, (0.25, 0.5, 0.75), axis=0)]
    plain, curved = linear(regression), linear(regression, np.hstack([regression.covariates, *hinges]))
    return abs(plain.value - curved.value) > max(plain.error, curved.error)
