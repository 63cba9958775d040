"""This module holds linear DAGMA. Its weight matrices have causes in rows and effects in columns."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import threshold_weights
from causal_tasks.discovery.shared_parameters import DeterministicParameters, WeightParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.methods.continuous.compiled_steps import compute_adam_direction, invert_in_place
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.compilation import compile_kernel


class _Stage(NamedTuple):
    """A `_Stage` minimises `loss_weight` times the penalised loss, plus the cyclicity -log det(I - W∘W / `radius`).

    The cyclicity is defined only while the spectral radius of W∘W is below `radius`. That region is the domain.
    """

    loss_weight: float
    radius: float
    max_steps: int
    learning_rate: float = 3e-4


# The stages and the numbers below are the defaults of the authors' code.
_STAGES = (
    _Stage(1.0, 1.0, 30_000),
    _Stage(1e-1, 0.9, 30_000),
    _Stage(1e-2, 0.8, 30_000),
    _Stage(1e-3, 0.7, 30_000),
    _Stage(1e-4, 0.6, 60_000),
)
_MOMENTUM = 0.99
# A stage ends when this many steps have changed its objective by no more than this share.
_STEPS_PER_CHECK = 1000
_TOLERANCE = 1e-6
# A stage that leaves its domain starts again with a larger radius. Above this radius, it shortens its steps instead.
_MAX_RESTARTED_RADIUS = 0.9
_RADIUS_INCREASE = 0.1
_MIN_LEARNING_RATE = 1e-16


class DagmaParameters(WeightParameters, DeterministicParameters):
    """DAGMA takes the settings for weights, and a sparsity penalty."""

    l1: float = Field(default=0.03, ge=0, description="the sparsity penalty")


def dagma(dataset: Dataset, prior: Prior | None, parameters: DagmaParameters, context: Context) -> Result:
    """Run DAGMA, which minimises penalised least squares under a log-determinant acyclicity penalty.

    It solves a sequence of problems in which the loss counts ever less against the cyclicity, so that the weights end
    near a DAG. Those that reach `threshold` are the edges. A weight that the constraints rule out stays 0, and a
    required one is not penalised.

    It assumes linear effects, equal noise variances and no hidden confounders (Bello, Aragam and Ravikumar, 2022). It
    leans on the columns' variances, and does poorly on standardised data.
    """
    constraints = Constraints(prior, dataset.names)

    def fit() -> np.ndarray:
        return fit_dagma(parameters.scale_values(dataset), constraints, parameters.l1)

    weights = parameters.share_fit(context, fit, constraints)
    return add_coefficients(threshold_weights(constraints, weights, parameters.threshold), dataset)


def fit_dagma(values: np.ndarray, constraints: Constraints, l1: float) -> np.ndarray:
    """Return DAGMA's weights for centred values, before any threshold."""
    covariance = values.T @ values / len(values)
    penalties = np.where(constraints.required, 0.0, l1)
    # As published, a column may weigh on itself. The cyclicity drives those weights to 0.
    is_free = np.ascontiguousarray(constraints.allowed | np.eye(len(covariance), dtype=bool))
    weights = np.zeros(covariance.shape)
    for stage in _STAGES:
        solution = weights.copy()
        while not _minimise(solution, covariance, penalties, is_free, *stage) and np.isfinite(solution).all():
            stage = stage._replace(radius=stage.radius + _RADIUS_INCREASE, learning_rate=stage.learning_rate / 2)
            solution = weights.copy()
        weights = solution
    return weights


@compile_kernel
def _minimise(
    weights: np.ndarray,
    covariance: np.ndarray,
    penalties: np.ndarray,
    is_free: np.ndarray,
    loss_weight: float,
    radius: float,
    max_steps: int,
    learning_rate: float,
) -> bool:
    """Run one stage of Adam on the weights, in place. Return False if the stage must start again."""
    size = len(weights)
    means = np.zeros_like(weights)
    squares = np.zeros_like(weights)
    direction = np.zeros_like(weights)
    inverse = np.empty_like(weights)
    explained = np.empty_like(weights)
    pivots = np.empty(size)
    last_objective = np.inf
    for step in range(1, max_steps + 1):
        while not _invert_within_domain(weights, radius, inverse, pivots):
            if step == 1 or radius <= _MAX_RESTARTED_RADIUS:
                return False
            learning_rate /= 2
            weights += learning_rate * direction
            if learning_rate <= _MIN_LEARNING_RATE:
                return True
        np.dot(covariance, weights, explained)

        if step > 1 and step % _STEPS_PER_CHECK == 1:
            loss = 0.5 * ((weights - np.eye(size)) * (explained - covariance)).sum()
            cyclicity = -np.log(pivots / radius).sum()
            objective = loss_weight * (loss + (penalties * np.abs(weights)).sum()) + cyclicity
            if abs(last_objective - objective) <= _TOLERANCE * abs(objective):
                break
            last_objective = objective

        for cause in range(size):
            for effect in range(size):
                weight = weights[cause, effect]
                slope = explained[cause, effect] - covariance[cause, effect]
                slope += penalties[cause, effect] * np.sign(weight)
                slope = loss_weight * slope + 2 * weight * inverse[effect, cause]
                direction[cause, effect] = slope * is_free[cause, effect]
        compute_adam_direction(direction, means, squares, step, _MOMENTUM)
        for cause in range(size):
            for effect in range(size):
                weights[cause, effect] -= learning_rate * direction[cause, effect]
    return True


@compile_kernel
def _invert_within_domain(weights: np.ndarray, radius: float, inverse: np.ndarray, pivots: np.ndarray) -> bool:
    """Write the inverse and the pivots of radius * I - W∘W. Return whether W is in the domain."""
    for row in range(len(weights)):
        for column in range(len(weights)):
            inverse[row, column] = -(weights[row, column] ** 2)
        inverse[row, row] += radius
    invert_in_place(inverse, pivots, np.empty_like(pivots))
    # The spectral radius is small enough exactly if the matrix is an M-matrix, whose pivots are all positive.
    return bool((pivots > 0).all())


def _load_code() -> None:
    """Load the compiled code, by a fit to one column."""
    fit_dagma(np.ones((1, 1)), Constraints(None, ["x"]), 0.0)


def _tag(parameters: DagmaParameters, dataset: Dataset) -> Tags:
    return parameters.make_tags()


DAGMA = Method(dagma, DagmaParameters, tags=_tag, warm_up=_load_code, handles=("constraints",))
