"""This module holds GOLEM. Its weight matrices have causes in rows and effects in columns."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import threshold_weights
from causal_tasks.discovery.shared_parameters import DeterministicParameters, WeightParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.methods.continuous.compiled_steps import compute_adam_direction, exponentiate, invert_in_place
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.compilation import compile_kernel

# These are the authors' settings.
_EQUAL_VARIANCES_L1 = 0.02
_UNEQUAL_VARIANCES_L1 = 0.002
_LEARNING_RATE = 1e-3
_MOMENTUM = 0.9
# Adam never comes to rest, so its progress is judged over many steps.
_STEPS_PER_CHECK = 5000
# A resample can leave a column constant, and its noise variance must not be 0.
_MIN_VARIANCE = 1e-100


class GolemParameters(WeightParameters, DeterministicParameters):
    """GOLEM takes the settings for weights, a model of the noise, two penalties, and the length of its training."""

    equal_variances: bool = Field(default=False, description="true assumes one noise variance, as in GOLEM-EV")
    l1: float | None = Field(default=None, ge=0, description="the sparsity penalty: 0.002, or 0.02 if equal_variances")
    cycle_penalty: float = Field(default=5.0, gt=0, description="the weight of the acyclicity penalty")
    steps: int = Field(default=100_000, ge=1, le=10**9, description="the most gradient steps in each fit")
    tolerance: float = Field(
        default=0.005, ge=0, description="a fit ends once 5,000 steps move no weight this far; 0 never stops early"
    )

    @model_validator(mode="after")
    def _fill_default_l1(self) -> Self:
        if self.l1 is None:
            object.__setattr__(self, "l1", _EQUAL_VARIANCES_L1 if self.equal_variances else _UNEQUAL_VARIANCES_L1)
        return self


def golem(dataset: Dataset, prior: Prior | None, parameters: GolemParameters, context: Context) -> Result:
    """Run GOLEM, which maximises a linear Gaussian likelihood under soft penalties on density and cycles.

    The likelihood keeps the term log |det(I - W)|, which least squares leaves out, so no hard constraint is needed.
    The weights that reach `threshold` are the edges. A weight that the constraints rule out stays 0, and a required
    one is not penalised.

    It assumes linear effects and no hidden confounders (Ng, Ghassami and Zhang, 2020). Standardising makes the noise
    variances unequal, so each column has its own by default. As published, that fit starts from the one with equal
    variances. It leans on the columns' variances, and does poorly on standardised data.
    """
    constraints = Constraints(prior, dataset.names)

    def fit() -> np.ndarray:
        return fit_golem(parameters.scale_values(dataset), constraints, parameters)

    weights = parameters.share_fit(context, fit, constraints)
    return add_coefficients(threshold_weights(constraints, weights, parameters.threshold), dataset)


def fit_golem(values: np.ndarray, constraints: Constraints, parameters: GolemParameters) -> np.ndarray:
    """Return GOLEM's weights for centred values, before any threshold."""
    covariance = values.T @ values / len(values)
    allowed = np.ascontiguousarray(constraints.allowed)
    weights = np.zeros(covariance.shape)

    def train(equal_variances: bool, l1: float) -> None:
        penalties = np.where(constraints.required, 0.0, l1)
        _minimise(
            weights,
            covariance,
            penalties,
            allowed,
            equal_variances,
            parameters.cycle_penalty,
            parameters.steps,
            parameters.tolerance,
        )

    if not parameters.equal_variances:
        train(True, _EQUAL_VARIANCES_L1)
    train(parameters.equal_variances, parameters.l1 or 0.0)
    return weights


@compile_kernel
def _minimise(
    weights: np.ndarray,
    covariance: np.ndarray,
    penalties: np.ndarray,
    allowed: np.ndarray,
    equal_variances: bool,
    cycle_penalty: float,
    steps: int,
    tolerance: float,
) -> None:
    """Run Adam on the weights, in place."""
    size = len(weights)
    means = np.zeros_like(weights)
    squares = np.zeros_like(weights)
    checked_weights = weights.copy()
    for step in range(1, steps + 1):
        direction = _compute_likelihood_gradient(weights, covariance, equal_variances)
        walks = exponentiate(weights * weights)
        for cause in range(size):
            for effect in range(size):
                weight = weights[cause, effect]
                slope = direction[cause, effect] + penalties[cause, effect] * np.sign(weight)
                slope += 2 * cycle_penalty * weight * walks[effect, cause]
                direction[cause, effect] = slope * allowed[cause, effect]
        compute_adam_direction(direction, means, squares, step, _MOMENTUM)
        for cause in range(size):
            for effect in range(size):
                weights[cause, effect] -= _LEARNING_RATE * direction[cause, effect]
        if step % _STEPS_PER_CHECK == 0:
            if np.abs(weights - checked_weights).max() < tolerance:
                return
            checked_weights = weights.copy()


@compile_kernel
def _compute_likelihood_gradient(weights: np.ndarray, covariance: np.ndarray, equal_variances: bool) -> np.ndarray:
    """Return the gradient of half the sum of the log noise variances, minus log |det(I - W)|."""
    size = len(weights)
    residual_map = -weights
    for node in range(size):
        residual_map[node, node] += 1
    gradient = covariance @ residual_map
    variances = np.zeros(size)
    for cause in range(size):
        for effect in range(size):
            variances[effect] += residual_map[cause, effect] * gradient[cause, effect]
    if equal_variances:
        variances[:] = variances.mean()
    precisions = 1 / np.maximum(variances, _MIN_VARIANCE)

    invert_in_place(residual_map, np.empty(size), np.empty(size))
    for cause in range(size):
        for effect in range(size):
            gradient[cause, effect] = residual_map[effect, cause] - gradient[cause, effect] * precisions[effect]
    return gradient


def _load_code() -> None:
    """Load the compiled code, by one step on one column."""
    fit_golem(np.ones((1, 1)), Constraints(None, ["x"]), GolemParameters(steps=1))


def _tag(parameters: GolemParameters, dataset: Dataset) -> Tags:
    return parameters.make_tags()


GOLEM = Method(golem, GolemParameters, tags=_tag, warm_up=_load_code, handles=("constraints",))
