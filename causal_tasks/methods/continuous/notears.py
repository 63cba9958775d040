"""NOTEARS: linear (Zheng et al., 2018), with an MLP per node (2020), or with lags (DYNOTEARS, Pamfil et al., 2020)."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.linalg import expm
from scipy.optimize import Bounds, minimize

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import allowed_weights, thresholded
from causal_tasks.discovery.shared_parameters import Lagged, tag_lagged
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

_UNITS = 10
_WEIGHT_DECAY = 0.01
_ACYCLIC_ENOUGH = 1e-8
_LARGEST_PENALTY = 1e16
_MOST_ROUNDS = 100

# From the first layer (inputs, nodes, units) and the other weights, to the loss and its gradient for each.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]


class NotearsParameters(Lagged):
    model: Literal["linear", "mlp"] = "linear"
    l1: float | None = Field(default=None, ge=0, description="the sparsity penalty: 0.1 if linear, 0.01 if mlp")

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        if self.l1 is None:
            object.__setattr__(self, "l1", 0.1 if self.model == "linear" else 0.01)
        return self

    def is_random(self) -> bool:
        return self.model == "mlp"


def notears(dataset: Dataset, prior: Prior | None, parameters: NotearsParameters, context: Context) -> Result:
    """Penalised least squares under a smooth acyclicity constraint."""
    weights = notears_weights(dataset, parameters, context, prior)
    result = thresholded(Constraints(prior, dataset.names), weights, parameters.threshold)
    return with_coefficients(result, parameters.lagged(dataset)) if parameters.model == "linear" else result


def notears_weights(
    dataset: Dataset, parameters: NotearsParameters, context: Context, prior: Prior | None = None
) -> np.ndarray:
    """A weight that the prior rules out stays 0, and a required one is not penalised."""
    constraints = Constraints(prior, dataset.names)
    inputs, nodes = parameters.windows(dataset), len(dataset.names)
    others: np.ndarray
    if parameters.model == "linear":
        loss, start, others = _linear_loss(inputs, nodes), np.zeros((2, inputs.shape[1], nodes, 1)), np.zeros(0)
    else:
        rng, reach = context.stream("notears"), inputs.shape[1] ** -0.5
        loss, start = _mlp_loss(inputs, nodes), rng.uniform(-reach, reach, (2, inputs.shape[1], nodes, _UNITS)).clip(0)
        others = rng.uniform(-(_UNITS**-0.5), _UNITS**-0.5, nodes * (2 * _UNITS + 1))
    penalties = (parameters.l1 or 0.0) * np.tile(~constraints.required, (parameters.lags + 1, 1))[:, :, None]
    return _fit_acyclic(loss, start, others, allowed_weights(constraints, parameters.lags), penalties, context)


def _linear_loss(inputs: np.ndarray, nodes: int) -> Loss:
    covariance = inputs.T @ inputs / len(inputs)

    def loss(first: np.ndarray, others: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        error = first[:, :, 0] - np.eye(len(first), nodes)
        gradient = covariance @ error
        return 0.5 * float(np.vdot(error, gradient)), gradient[:, :, None], others

    return loss


def _mlp_loss(inputs: np.ndarray, nodes: int) -> Loss:
    columns = np.vstack([inputs.T, np.ones(len(inputs))])

    def loss(first: np.ndarray, others: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        biases, second, offsets = np.split(others, [nodes * _UNITS, 2 * nodes * _UNITS])
        hidden = -np.vstack([first.reshape(len(first), -1), biases]).T @ columns
        np.exp(np.minimum(hidden, 50, out=hidden), out=hidden)
        hidden = np.reciprocal(hidden + 1).reshape(nodes, _UNITS, -1)
        error = (second.reshape(nodes, 1, _UNITS) @ hidden) + offsets[:, None, None] - columns[:nodes, None]
        pull = error / len(inputs)
        to_second = (hidden @ pull.transpose(0, 2, 1)).ravel() + _WEIGHT_DECAY * second
        hidden *= 1 - hidden
        hidden *= pull
        to_first = (columns @ hidden.reshape(nodes * _UNITS, -1).T) * second
        value = np.vdot(error, pull) + _WEIGHT_DECAY * (np.vdot(first, first) + second @ second)
        to_others = np.concatenate([to_first[-1], to_second, pull.sum(axis=(1, 2))])
        return 0.5 * float(value), to_first[:-1].reshape(first.shape) + _WEIGHT_DECAY * first, to_others

    return loss


def _fit_acyclic(
    loss: Loss, start: np.ndarray, others: np.ndarray, allowed: np.ndarray, l1: np.ndarray, context: Context
) -> np.ndarray:
    """The augmented Lagrangian method. The first layer is a difference of two non-negative parts, so L1 is smooth."""
    nodes, split = start.shape[2], start.size
    upper = np.full(start.shape, np.inf)
    upper[:, ~allowed] = 0
    most, is_exempt = l1.max(), np.broadcast_to(l1 < l1.max(), start.shape).ravel()
    free = np.full(len(others), np.inf)
    bounds = Bounds(np.concatenate([np.zeros(split), -free]), np.concatenate([upper.ravel(), free]))

    def first_layer(point: np.ndarray) -> np.ndarray:
        return np.subtract(*point[:split].reshape(start.shape))

    def cyclicity(first: np.ndarray) -> tuple[float, np.ndarray]:
        walks = expm((first[:nodes] ** 2).sum(axis=2))
        return float(np.trace(walks)) - nodes, 2 * walks.T[:, :, None] * first[:nodes]

    def objective(point: np.ndarray, penalty: float, multiplier: float) -> tuple[float, np.ndarray]:
        first = first_layer(point)
        value, to_first, to_others = loss(first, point[split:])
        violation, to_violation = cyclicity(first)
        to_first[:nodes] += (penalty * violation + multiplier) * to_violation
        value += (0.5 * penalty * violation + multiplier) * violation + most * point[:split][~is_exempt].sum()
        return value, np.concatenate([(l1 + to_first).ravel(), (l1 - to_first).ravel(), to_others])

    point = np.concatenate([np.minimum(start, upper).ravel(), others])
    penalty, multiplier, violation = 1.0, 0.0, np.inf
    for _ in range(_MOST_ROUNDS):
        while penalty < _LARGEST_PENALTY:
            # A line search may try a step at which the matrix exponential overflows; it then steps back.
            with np.errstate(over="ignore", invalid="ignore"):
                found = minimize(objective, point, (penalty, multiplier), "L-BFGS-B", jac=True, bounds=bounds).x
            reached = cyclicity(first_layer(found))[0]
            if reached <= 0.25 * violation:
                break
            penalty *= 10
            # As published: the MLP goes on from a round that fell short, and the linear model repeats it.
            point = found if len(others) else point
        point, violation = found, reached
        multiplier += penalty * violation
        context.report_step(cyclicity=violation)
        if violation <= _ACYCLIC_ENOUGH or penalty >= _LARGEST_PENALTY:
            break
    return np.linalg.norm(first_layer(point), axis=2)


NOTEARS = Method(notears, NotearsParameters, tags=tag_lagged, handles=("time", "constraints"))
