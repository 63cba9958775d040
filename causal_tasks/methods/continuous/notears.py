"""This module holds NOTEARS: linear, with an MLP for each node, or with lags.

Both models have a first layer of weights that is indexed by the input column, the effect and the hidden unit. The
linear model has one unit and no other weights. The inputs have a block of columns for each lag, starting with lag 0.
"""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.linalg import expm
from scipy.optimize import Bounds, minimize

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import find_allowed_weights, threshold_weights
from causal_tasks.discovery.shared_parameters import LaggedWeightParameters, tag_lagged
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

_DEFAULT_L1 = {"linear": 0.1, "mlp": 0.01}
_HIDDEN_UNITS = 10
_WEIGHT_DECAY = 0.01
# The sigmoid's exponent is capped here, so that it cannot overflow.
_MAX_EXPONENT = 50

# The penalty grows by its factor until a round cuts the cyclicity to this share of the last round's.
_CYCLICITY_REDUCTION = 0.25
_PENALTY_FACTOR = 10
# The fit ends at the first of these limits.
_CYCLICITY_TOLERANCE = 1e-8
_MAX_PENALTY = 1e16
_MAX_ROUNDS = 100

# A loss takes the first layer and a vector of the other weights. It returns its value, and its gradient for each.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]


class NotearsParameters(LaggedWeightParameters):
    """NOTEARS takes the settings for weights and lags, a model of the effects, and a sparsity penalty."""

    model: Literal["linear", "mlp"] = "linear"
    l1: float | None = Field(default=None, ge=0, description="the sparsity penalty: 0.1 if linear, 0.01 if mlp")

    @model_validator(mode="after")
    def _fill_default_l1(self) -> Self:
        if self.l1 is None:
            object.__setattr__(self, "l1", _DEFAULT_L1[self.model])
        return self

    def is_random(self) -> bool:
        """Return whether the seed matters, as it does to the MLP's starting weights."""
        return self.model == "mlp"


def notears(dataset: Dataset, prior: Prior | None, parameters: NotearsParameters, context: Context) -> Result:
    """Run NOTEARS, which minimises penalised least squares under a smooth acyclicity constraint.

    The constraint tr(exp(W∘W)) = d holds only if the weights W between the d variables form a DAG. The weights that
    reach `threshold` are the edges. A weight that the constraints rule out stays 0, and a required one is not
    penalised. Lagged weights are free of the acyclicity constraint.

    It assumes additive noise and no hidden confounders. It leans on the columns' variances, and does poorly on
    standardised data. The linear model is that of Zheng et al. (2018), the MLP that of Zheng et al. (2020), and the
    lags are as in DYNOTEARS (Pamfil et al., 2020).
    """
    constraints = Constraints(prior, dataset.names)

    def fit() -> np.ndarray:
        return _fit_weights(parameters.build_window_matrix(dataset), constraints, parameters, context)

    weights = parameters.share_fit(context, fit, constraints)
    result = threshold_weights(constraints, weights, parameters.threshold)
    if parameters.model == "linear":
        return add_coefficients(result, parameters.build_window_table(dataset))
    return result


def _fit_weights(
    inputs: np.ndarray, constraints: Constraints, parameters: NotearsParameters, context: Context
) -> np.ndarray:
    """Return the size of each input column's effect on each node."""
    columns = inputs.shape[1]
    nodes = len(constraints.names)
    parts: np.ndarray
    other_weights: np.ndarray
    if parameters.model == "linear":
        loss = _make_linear_loss(inputs, nodes)
        parts = np.zeros((2, columns, nodes, 1))
        other_weights = np.zeros(0)
    else:
        loss = _make_mlp_loss(inputs, nodes)
        rng = context.stream("notears")
        first_bound = columns**-0.5
        second_bound = _HIDDEN_UNITS**-0.5
        parts = rng.uniform(-first_bound, first_bound, (2, columns, nodes, _HIDDEN_UNITS)).clip(0)
        other_weights = rng.uniform(-second_bound, second_bound, nodes * (2 * _HIDDEN_UNITS + 1))

    is_required = np.tile(constraints.required, (parameters.lags + 1, 1))
    l1 = np.where(is_required, 0.0, parameters.l1 or 0.0)[:, :, None]
    allowed = find_allowed_weights(constraints, parameters.lags)
    problem = _AcyclicProblem(loss, parts, other_weights, allowed, l1)
    return np.linalg.norm(problem.solve(context), axis=2)


def _make_linear_loss(inputs: np.ndarray, nodes: int) -> Loss:
    """Return half the mean squared error of the linear model, which needs only the inputs' covariance."""
    covariance = inputs.T @ inputs / len(inputs)

    def compute_loss(first_layer: np.ndarray, other_weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        error = first_layer[:, :, 0] - np.eye(len(first_layer), nodes)
        gradient = covariance @ error
        return 0.5 * float(np.vdot(error, gradient)), gradient[:, :, None], other_weights

    return compute_loss


def _make_mlp_loss(inputs: np.ndarray, nodes: int) -> Loss:
    """Return half the mean squared error, with weight decay, of one hidden layer of sigmoid units for each node.

    The other weights are the hidden biases, the second layer and the output biases, in that order.
    """
    # The row of ones multiplies the hidden biases.
    columns = np.vstack([inputs.T, np.ones(len(inputs))])
    units = nodes * _HIDDEN_UNITS

    def compute_loss(first_layer: np.ndarray, other_weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        hidden_biases, second_layer, output_biases = np.split(other_weights, [units, 2 * units])
        hidden = -np.vstack([first_layer.reshape(len(first_layer), -1), hidden_biases]).T @ columns
        np.minimum(hidden, _MAX_EXPONENT, out=hidden)
        np.exp(hidden, out=hidden)
        hidden = np.reciprocal(hidden + 1).reshape(nodes, _HIDDEN_UNITS, -1)
        predictions = second_layer.reshape(nodes, 1, _HIDDEN_UNITS) @ hidden + output_biases[:, None, None]
        error = predictions - columns[:nodes, None]
        output_gradient = error / len(inputs)
        squared_weights = np.vdot(first_layer, first_layer) + second_layer @ second_layer
        value = 0.5 * float(np.vdot(error, output_gradient) + _WEIGHT_DECAY * squared_weights)

        second_gradient = (hidden @ output_gradient.transpose(0, 2, 1)).ravel() + _WEIGHT_DECAY * second_layer
        # Back-propagation reuses the memory of the activations.
        hidden *= 1 - hidden
        hidden *= output_gradient
        input_gradient = (columns @ hidden.reshape(units, -1).T) * second_layer
        first_gradient = input_gradient[:-1].reshape(first_layer.shape) + _WEIGHT_DECAY * first_layer
        other_gradient = np.concatenate([input_gradient[-1], second_gradient, output_gradient.sum(axis=(1, 2))])
        return value, first_gradient, other_gradient

    return compute_loss


def _compute_cyclicity(first_layer: np.ndarray) -> tuple[float, np.ndarray]:
    """Return tr(exp(W∘W)) - d for the block of lag 0, and its gradient for that block."""
    nodes = first_layer.shape[1]
    walks = expm((first_layer[:nodes] ** 2).sum(axis=2))
    return float(np.trace(walks)) - nodes, 2 * walks.T[:, :, None] * first_layer[:nodes]


class _AcyclicProblem:
    """An `_AcyclicProblem` minimises a loss plus an L1 penalty over the weights that form a DAG.

    The first layer is the difference of two non-negative parts, which makes the L1 penalty smooth. A point is one flat
    vector of those parts and the other weights.

    Args:
        loss: The loss to minimise.
        parts: The starting values of the two parts, stacked.
        other_weights: The starting values of the other weights.
        allowed: A matrix that marks which input columns may affect which nodes.
        l1: The penalty on each entry of that matrix, which is either 0 or one common value.
    """

    def __init__(
        self, loss: Loss, parts: np.ndarray, other_weights: np.ndarray, allowed: np.ndarray, l1: np.ndarray
    ) -> None:
        self._loss = loss
        self._parts_shape = parts.shape
        self._parts_size = parts.size
        self._is_linear = not len(other_weights)
        self._l1 = l1
        self._common_l1 = l1.max()
        self._is_penalised = np.broadcast_to(l1 == self._common_l1, parts.shape).ravel()

        max_parts = np.full(parts.shape, np.inf)
        max_parts[:, ~allowed] = 0
        unbounded = np.full(len(other_weights), np.inf)
        lower = np.concatenate([np.zeros(parts.size), -unbounded])
        upper = np.concatenate([max_parts.ravel(), unbounded])
        self._bounds = Bounds(lower, upper)
        self._start = np.concatenate([np.minimum(parts, max_parts).ravel(), other_weights])

    def solve(self, context: Context) -> np.ndarray:
        """Return the first layer that the augmented Lagrangian method finds, and report each round's cyclicity."""
        point = self._start
        penalty = 1.0
        multiplier = 0.0
        last_cyclicity = np.inf
        for _ in range(_MAX_ROUNDS):
            while penalty < _MAX_PENALTY:
                solution = self._minimise(point, penalty, multiplier)
                cyclicity, _ = _compute_cyclicity(self._read_first_layer(solution))
                if cyclicity <= _CYCLICITY_REDUCTION * last_cyclicity:
                    break
                penalty *= _PENALTY_FACTOR
                # As published, the MLP goes on from a round that fell short, and the linear model repeats it.
                if not self._is_linear:
                    point = solution
            point = solution
            last_cyclicity = cyclicity
            multiplier += penalty * cyclicity
            context.report_step(cyclicity=cyclicity)
            if cyclicity <= _CYCLICITY_TOLERANCE or penalty >= _MAX_PENALTY:
                break
        return self._read_first_layer(point)

    def _minimise(self, start: np.ndarray, penalty: float, multiplier: float) -> np.ndarray:
        # A line search may try a step at which the matrix exponential overflows. It then steps back.
        with np.errstate(over="ignore", invalid="ignore"):
            outcome = minimize(
                self._evaluate, start, args=(penalty, multiplier), method="L-BFGS-B", jac=True, bounds=self._bounds
            )
        return outcome.x

    def _read_first_layer(self, point: np.ndarray) -> np.ndarray:
        positive, negative = point[: self._parts_size].reshape(self._parts_shape)
        return positive - negative

    def _evaluate(self, point: np.ndarray, penalty: float, multiplier: float) -> tuple[float, np.ndarray]:
        """Return the augmented Lagrangian at the point, and its gradient."""
        first_layer = self._read_first_layer(point)
        value, first_gradient, other_gradient = self._loss(first_layer, point[self._parts_size :])
        cyclicity, cyclicity_gradient = _compute_cyclicity(first_layer)
        l1_term = self._common_l1 * point[: self._parts_size][self._is_penalised].sum()
        value += (0.5 * penalty * cyclicity + multiplier) * cyclicity + l1_term
        first_gradient[: len(cyclicity_gradient)] += (penalty * cyclicity + multiplier) * cyclicity_gradient
        positive_gradient = self._l1 + first_gradient
        negative_gradient = self._l1 - first_gradient
        return value, np.concatenate([positive_gradient.ravel(), negative_gradient.ravel(), other_gradient])


NOTEARS = Method(notears, NotearsParameters, tags=tag_lagged, handles=("time", "constraints"))
