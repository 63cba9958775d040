"""What an estimator takes, and what it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.patterns.autoregressions import Block
from causal_tasks.data.preprocessing.patterns.terms import Residualiser

Scale = Literal["difference", "ratio", "odds_ratio"]


class UnsupportedError(Exception):
    """The rows cannot show this effect, although the graph identifies it. The message says why."""


class Estimate(NamedTuple):
    """An effect with its standard error. A ratio is held as its logarithm.

    Args:
        value: The estimate.
        error: Its standard error.
        freedom: The degrees of freedom of its t distribution.
        rows: How many were used.
        robustness: The share of the variance left in both variables that a hidden cause needs to erase it.
        notes: What the estimator saw in the rows.
    """

    value: float
    error: float
    freedom: float = math.inf
    rows: int = 0
    robustness: float = 0.0
    notes: tuple[str, ...] = ()

    def quantile(self, share: float) -> float:
        """Return that quantile of its t distribution."""
        return self.value + self.error * float(stats.t.ppf(share, self.freedom)) if self.error else self.value


class Covariate(NamedTuple):
    """A column to adjust for. It is a number, or the indicator of one `level` of a category."""

    name: str
    values: np.ndarray
    level: str | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows for one estimate.

    Args:
        cause_name: For messages.
        cause: Its values.
        outcome: Its values.
        covariates: What to adjust for.
        compared: For a categorical cause, the reference level and the level to compare with it. For None, each row's
            own value is compared with one unit more.
        scale: How the two mean outcomes are compared.
        fixed: Terms such as the means of groups, which enter every regression linearly.
        groups: The groups whose means are among those terms.
        clusters: Rows with the same number may have related errors.
        serial_lags: In a series, over how many steps errors may be related.
        clusters_are_steps: Whether the clusters are numbered in time, so that neighbouring ones are related too.
        weights: How many rows of the population each row stands for, if some were lost.
    """

    cause_name: str
    cause: np.ndarray
    outcome: np.ndarray
    covariates: Sequence[Covariate] = ()
    compared: tuple[float, float] | None = None
    scale: Scale = "difference"
    fixed: Sequence[Block] = ()
    groups: np.ndarray | None = None
    clusters: np.ndarray | None = None
    serial_lags: int = 0
    clusters_are_steps: bool = False
    weights: np.ndarray | None = None

    @property
    def rows(self) -> int:
        """Their number."""
        return len(self.cause)

    @cached_property
    def inputs(self) -> np.ndarray:
        """The covariates as standardised columns."""
        return standardise(np.column_stack([np.empty((self.rows, 0)), *(each.values for each in self.covariates)]))

    @cached_property
    def fixed_terms(self) -> Residualiser:
        """The regression on a constant and on the fixed terms."""
        return Residualiser(self.rows, self.fixed)

    @cached_property
    def levels(self) -> np.ndarray:
        """The distinct values of the cause."""
        return np.unique(self.cause)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share of the population."""
        return np.full(self.rows, 1 / self.rows) if self.weights is None else self.weights / self.weights.sum()

    @cached_property
    def settings(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cause in the two worlds that are compared, the baseline first."""
        if self.compared is None:
            return self.cause, self.cause + 1
        return np.full(self.rows, self.compared[0]), np.full(self.rows, self.compared[1])

    def encode(self, cause: np.ndarray) -> np.ndarray:
        """Return values of the cause as columns: one standardised number, or the indicators of its levels."""
        if self.compared is None:
            return np.asarray((cause[:, None] - self.cause.mean()) / self.cause.std())
        return np.asarray(cause[:, None] == self.levels[1:], float)
