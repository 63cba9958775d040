"""This module holds SCORE, which finds a causal order from the Jacobian of the score, the gradient of log p."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import pdist, squareform

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ScalingParameters
from causal_tasks.methods.functional.additive.pruning import (
    PruningParameters,
    compute_edge_p_values,
    prune_edges,
    tag_pruned,
)
from causal_tasks.methods.functional.additive.regression import AdditiveRegressions
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

# The ridge is at least this share of the kernel's diagonal, so that rounding cannot make the kernel indefinite.
_MIN_RELATIVE_RIDGE = 1e-10


class ScoreParameters(PruningParameters, ScalingParameters):
    """SCORE takes `standardise`, the level of its pruning, and the settings of its Stein estimates."""

    normalise: bool | None = Field(
        default=None, description="divide each variance by its squared mean to choose a leaf; null: as `standardise`"
    )
    ridge: float = Field(default=0.001, gt=0, description="the regularisation of the Stein estimates")
    block_rows: int = Field(
        default=1000, ge=10, le=10_000, description="longer tables are split into blocks of at least this many rows"
    )

    @model_validator(mode="after")
    def _fill_default_normalise(self) -> Self:
        # Standardising shrinks a leaf's noise, which inflates its second derivative and so the error in its estimate.
        # Plain variances would then favour the roots.
        if self.normalise is None:
            object.__setattr__(self, "normalise", self.standardise)
        return self


def score(dataset: Dataset, prior: Prior | None, parameters: ScoreParameters, context: Context) -> Result:
    """Run SCORE, which orders the variables by score matching, and then prunes as CAM does.

    The second derivative of log p by a variable is constant only if that variable is a leaf. So the variable whose
    estimate varies least is placed last and removed, again and again. Each variable is then regressed on splines of
    those before it, and the significant ones are its parents.

    It assumes nonlinear effects, additive Gaussian noise and no hidden confounders (Rolland et al., 2022). Every edge
    gets a direction, even in linear Gaussian data.
    """
    constraints = Constraints(prior, dataset.names)

    def fit() -> np.ndarray:
        order = find_order(parameters.scale_values(dataset), constraints.find_precedence(), parameters)
        ranks = np.argsort(order)
        edges = (ranks[:, None] < ranks) & constraints.allowed
        return compute_edge_p_values(AdditiveRegressions(dataset.values), edges)

    return prune_edges(parameters.share_fit(context, fit, constraints), parameters.alpha, constraints)


def find_order(values: np.ndarray, precedence: np.ndarray, parameters: ScoreParameters) -> list[int]:
    """Return the column numbers in causal order.

    Args:
        values: The centred table, rows by columns.
        precedence: A matrix that marks where the row's variable must come before the column's.
        parameters: The settings of the Stein estimates.
    """
    blocks = _split_rows(values, parameters.block_rows)
    remaining = list(range(values.shape[1]))
    leaves = []
    while len(remaining) > 1:
        estimates = [estimate_hessian_diagonal(block[:, remaining], parameters.ridge) for block in blocks]
        variances = np.mean([estimate.var(axis=0) for estimate in estimates], axis=0)
        if parameters.normalise:
            means = np.mean([estimate.mean(axis=0) for estimate in estimates], axis=0)
            variances /= np.maximum(means**2, np.finfo(float).tiny)
        leaf = _choose_leaf(variances, precedence[np.ix_(remaining, remaining)])
        leaves.append(remaining.pop(leaf))
    return remaining + leaves[::-1]


def _choose_leaf(variances: np.ndarray, precedence: np.ndarray) -> int:
    """Return the variable of least variance. If others must come after it, choose among those instead."""
    leaf = variances.argmin()
    while precedence[leaf].any():
        successors = np.flatnonzero(precedence[leaf])
        leaf = successors[variances[successors].argmin()]
    return int(leaf)


def _split_rows(values: np.ndarray, block_rows: int) -> list[np.ndarray]:
    """Return as many blocks of at least `block_rows` rows as there are, or else the whole table.

    An estimate takes cubic time and quadratic memory in its rows, so blocks make the time linear and bound the memory.
    The rows are sorted and dealt out in turn, so that each block is like the whole, in whatever order they came.
    """
    count = max(len(values) // block_rows, 1)
    ordered = values[np.lexsort(values.T)]
    return [ordered[start::count] for start in range(count)]


def estimate_hessian_diagonal(values: np.ndarray, ridge: float) -> np.ndarray:
    """Return the second derivative of log p by each column at each row, from Stein's identities.

    The first identity gives the gradient of p over p, and the second its second derivatives over p. Both are solved
    with a Gaussian kernel whose width is the median distance between rows.

    Args:
        values: The centred table, rows by columns.
        ridge: The number that is added to the kernel's diagonal.
    """
    squared_distances = pdist(values, "sqeuclidean")
    if not squared_distances.any():
        return np.zeros(values.shape)
    squared_width = np.median(squared_distances[squared_distances > 0])
    kernel = squareform(np.exp(squared_distances / (-2 * squared_width)))
    np.fill_diagonal(kernel, 1)

    # These sum the kernel's derivatives over the rows, without an array of all differences between rows.
    totals = kernel.sum(axis=1, keepdims=True)
    weighted_values = kernel @ values
    first_derivatives = (weighted_values - totals * values) / squared_width
    weighted_squared_gaps = totals * values**2 - 2 * values * weighted_values + kernel @ values**2
    second_derivatives = (weighted_squared_gaps / squared_width - totals) / squared_width

    # The authors divide the kernel by its width, which is the same as multiplying the ridge by it.
    np.fill_diagonal(kernel, 1 + max(ridge * math.sqrt(squared_width), _MIN_RELATIVE_RIDGE))
    # The transpose is the same matrix in the layout that LAPACK can overwrite.
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    gradients = cho_solve(factor, first_derivatives, check_finite=False)
    return np.asarray(cho_solve(factor, second_derivatives, check_finite=False) - gradients**2)


SCORE = Method(score, ScoreParameters, tags=tag_pruned, handles=("constraints",))
