"""An estimator takes a `Sample` and returns an `Estimate`."""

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
    """An `Estimate` holds an effect with its standard error. A ratio is held as its logarithm.

    Args:
        value: The estimated effect.
        standard_error: The standard error of the value.
        degrees_of_freedom: The degrees of freedom of the value's t distribution.
        rows: The number of rows that were used.
        robustness: The share of the residual variance of both variables that a hidden common cause would have to
            explain to erase the effect.
        notes: Sentences on what the estimator saw in the rows.
    """

    value: float
    standard_error: float
    degrees_of_freedom: float = math.inf
    rows: int = 0
    robustness: float = 0.0
    notes: tuple[str, ...] = ()

    def compute_quantile(self, probability: float) -> float:
        """Return a quantile of the estimate's t distribution."""
        if not self.standard_error:
            return self.value
        return self.value + self.standard_error * float(stats.t.ppf(probability, self.degrees_of_freedom))

    def add_note(self, note: str) -> "Estimate":
        """Return a copy with one more note."""
        return self._replace(notes=(*self.notes, note))


class Covariate(NamedTuple):
    """A `Covariate` is a column to adjust for: a number, or the indicator of one `level` of a category."""

    name: str
    values: np.ndarray
    level: str | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """A `Sample` holds the rows for one estimate.

    Args:
        cause_name: The name of the cause, for messages.
        cause: The value of the cause in each row.
        outcome: The value of the outcome in each row.
        covariates: The columns to adjust for.
        compared_levels: The reference level of a categorical cause, and the level to compare with it. If this is None,
            each row's own value is compared with one unit more.
        scale: The scale on which the two mean outcomes are compared.
        fixed_blocks: Terms that enter every regression linearly, such as the indicators of groups.
        groups: Each row's group, if the groups' indicators are among the fixed blocks.
        clusters: Each row's cluster. Rows of one cluster may have related errors.
        serial_lags: The number of steps over which the errors of a series may be related, or 0 outside a series.
        clusters_are_steps: Whether the clusters are numbered in time, so that neighbouring ones are related too.
        weights: The number of rows of the population that each row stands for, if some rows were lost.
    """

    cause_name: str
    cause: np.ndarray
    outcome: np.ndarray
    covariates: Sequence[Covariate] = ()
    compared_levels: tuple[float, float] | None = None
    scale: Scale = "difference"
    fixed_blocks: Sequence[Block] = ()
    groups: np.ndarray | None = None
    clusters: np.ndarray | None = None
    serial_lags: int = 0
    clusters_are_steps: bool = False
    weights: np.ndarray | None = None

    @property
    def rows(self) -> int:
        """This is the number of rows."""
        return len(self.cause)

    @cached_property
    def covariate_matrix(self) -> np.ndarray:
        """This matrix has a standardised column for each covariate."""
        return standardise(stack_columns(self.rows, [covariate.values for covariate in self.covariates]))

    @cached_property
    def fixed_terms(self) -> Residualiser:
        """This residualiser removes a constant and the fixed blocks from any column."""
        return Residualiser(self.rows, self.fixed_blocks)

    @cached_property
    def levels(self) -> np.ndarray:
        """These are the distinct values of the cause, in ascending order."""
        return np.unique(self.cause)

    @cached_property
    def row_shares(self) -> np.ndarray:
        """These are the rows' shares of the population, which add up to 1."""
        if self.weights is None:
            return np.full(self.rows, 1 / self.rows)
        return self.weights / self.weights.sum()

    @cached_property
    def interventions(self) -> tuple[np.ndarray, np.ndarray]:
        """These are each row's cause under the two interventions that are compared, with the baseline first."""
        if self.compared_levels is None:
            return self.cause, self.cause + 1
        reference, level = self.compared_levels
        return np.full(self.rows, reference), np.full(self.rows, level)

    @property
    def treatment(self) -> np.ndarray:
        """This is the cause as one number: its own value, or the indicator of the level that is compared."""
        if self.compared_levels is None:
            return self.cause
        return (self.cause == self.compared_levels[1]).astype(float)

    def encode_cause(self, cause: np.ndarray) -> np.ndarray:
        """Return values of the cause as one standardised column, or as indicators of all levels but the first."""
        if self.compared_levels is None:
            return np.asarray((cause[:, None] - self.cause.mean()) / self.cause.std())
        return np.asarray(cause[:, None] == self.levels[1:], float)


def stack_columns(rows: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return columns side by side. Without any, the matrix still has that number of rows."""
    return np.column_stack([np.empty((rows, 0)), *columns])
