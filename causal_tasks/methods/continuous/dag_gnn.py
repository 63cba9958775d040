"""This module holds DAG-GNN, with optional lags.

Its weight matrices have effects in columns, and a block of rows of causes for each lag, starting with lag 0.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import find_allowed_weights, threshold_weights
from causal_tasks.discovery.shared_parameters import LaggedWeightParameters, tag_lagged
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.torch_runs import make_trainable, use_one_thread

_HIDDEN_UNITS = 64
_BATCH_ROWS = 100
# The learning rate is the base rate over log10 of the penalty, within these bounds.
_BASE_LEARNING_RATE = 3e-3
_MIN_LEARNING_RATE = 1e-4
_MAX_LEARNING_RATE = 1e-2
# An epoch counts as a gain only if it lowers the objective by this share.
_MIN_GAIN = 1e-3

# The penalty grows by its factor until a round cuts the cyclicity to this share of the last round's.
_CYCLICITY_REDUCTION = 0.25
_PENALTY_FACTOR = 10
# Training ends at the first of these limits.
_CYCLICITY_TOLERANCE = 1e-8
_MAX_PENALTY = 1e20
_MAX_ROUNDS = 100


class DagGnnParameters(LaggedWeightParameters):
    """DAG-GNN takes the settings for weights and lags, and these for the length of its training."""

    epochs: int = Field(default=300, ge=1, description="the most passes over the data per round of the constraint")
    patience: int = Field(default=10, ge=0, description="passes without gain that end a round; 0 never stops early")


def dag_gnn(dataset: Dataset, prior: Prior | None, parameters: DagGnnParameters, context: Context) -> Result:
    """Run DAG-GNN, which trains a graph autoencoder under a smooth acyclicity constraint.

    The autoencoder holds a weighted adjacency matrix, which the augmented Lagrangian method drives towards a DAG. The
    weights that reach `threshold` are the edges. Lagged weights are free of the constraint.

    It assumes no hidden confounders, and effects that are linear after one transformation that all variables share
    (Yu et al., 2019). It leans on the columns' variances, and does poorly on standardised data.
    """
    constraints = Constraints(prior, dataset.names)

    @use_one_thread()
    def fit() -> np.ndarray:
        inputs = torch.tensor(parameters.build_window_matrix(dataset), dtype=torch.float32)
        model = _Autoencoder(find_allowed_weights(constraints, parameters.lags), context.stream("dag_gnn"))
        return _Trainer(model, inputs, parameters, context).fit()

    weights = parameters.share_fit(context, fit, constraints)
    return threshold_weights(constraints, weights, parameters.threshold)


class _Mlp(NamedTuple):
    """An `_Mlp` maps each number to one number, through one hidden layer of rectified units."""

    input_weights: torch.Tensor
    hidden_biases: torch.Tensor
    output_weights: torch.Tensor
    output_bias: torch.Tensor

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        hidden = torch.addcmul(self.hidden_biases, values[..., None], self.input_weights).relu()
        return hidden @ self.output_weights + self.output_bias


def _draw_mlp(rng: np.random.Generator) -> _Mlp:
    """Return an MLP with Glorot's normal weights and uniform hidden biases."""
    input_weights, output_weights = rng.normal(0, math.sqrt(2 / (1 + _HIDDEN_UNITS)), (2, _HIDDEN_UNITS))
    hidden_biases = rng.uniform(-1, 1, _HIDDEN_UNITS)
    return _Mlp(
        make_trainable(input_weights),
        make_trainable(hidden_biases),
        make_trainable(output_weights),
        make_trainable(np.zeros(1)),
    )


class _Autoencoder:
    """The autoencoder encodes z = (I - A.T) f(x) and decodes g((I - A.T)^-1 z), for MLPs f and g that all nodes share.

    The published code trains on the mean of z, so the inverse cancels and the decoder sees f(x). Earlier rows
    enter through further blocks of A, which may hold cycles.
    """

    def __init__(self, allowed: np.ndarray, rng: np.random.Generator) -> None:
        self._encoder = _draw_mlp(rng)
        self._decoder = _draw_mlp(rng)._replace(hidden_biases=make_trainable(np.zeros(_HIDDEN_UNITS)))
        self._raw_weights = make_trainable(np.zeros(allowed.shape))
        self._shift = make_trainable(np.zeros(1))
        self._allowed = torch.tensor(allowed, dtype=torch.float32)
        self.parameters = [*self._encoder, *self._decoder, self._raw_weights, self._shift]

    def compute_weights(self) -> torch.Tensor:
        """Return the matrix A, with 0 for every edge that is not allowed."""
        return torch.sinh(3 * self._raw_weights) * self._allowed

    def compute_loss(self, batch: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """Return half the sum of the squared latent values and reconstruction errors, per row."""
        nodes = weights.shape[1]
        encoded = self._encoder(batch)
        latent = encoded[:, :nodes] - (encoded + self._shift) @ weights
        error = self._decoder(encoded[:, :nodes]) - batch[:, :nodes]
        return (latent.square().sum() + error.square().sum()) / (2 * len(batch))


def _compute_cyclicity(weights: torch.Tensor) -> torch.Tensor:
    """Return tr((I + A∘A / d)^d) - d for the d-by-d block of lag 0. It is 0 only if that block has no cycle."""
    nodes = weights.shape[1]
    step = torch.eye(nodes, dtype=torch.float64) + weights[:nodes].double().square() / nodes
    return torch.linalg.matrix_power(step, nodes).trace() - nodes


class _Trainer:
    """A `_Trainer` fits the autoencoder by the augmented Lagrangian method.

    For the cyclicity h, each round minimises loss + multiplier * h + penalty * h^2 / 2.
    """

    def __init__(
        self, model: _Autoencoder, inputs: torch.Tensor, parameters: DagGnnParameters, context: Context
    ) -> None:
        self._model = model
        self._inputs = inputs
        self._parameters = parameters
        self._context = context
        self._optimiser = torch.optim.Adam(model.parameters, fused=True)
        self._penalty = 1.0
        self._multiplier = 0.0
        self._last_cyclicity = math.inf

    def fit(self) -> np.ndarray:
        """Train in rounds until the graph is acyclic or a limit is reached, and return the weights."""
        for _ in range(_MAX_ROUNDS):
            target = max(_CYCLICITY_REDUCTION * self._last_cyclicity, _CYCLICITY_TOLERANCE)
            cyclicity = self._train()
            while cyclicity > target and self._penalty < _MAX_PENALTY:
                self._penalty *= _PENALTY_FACTOR
                cyclicity = self._train()
            self._last_cyclicity = cyclicity
            self._multiplier += self._penalty * cyclicity
            self._context.report_step(cyclicity=cyclicity)
            # The negated comparison also stops at NaN.
            if not cyclicity > _CYCLICITY_TOLERANCE or self._penalty >= _MAX_PENALTY:
                break
        return np.asarray(self._model.compute_weights().detach().numpy())

    def _train(self) -> float:
        """Train at the current penalty and multiplier, and return the cyclicity that is left."""
        learning_rate = _BASE_LEARNING_RATE / max(math.log10(self._penalty), 1e-9)
        self._optimiser.param_groups[0]["lr"] = min(max(learning_rate, _MIN_LEARNING_RATE), _MAX_LEARNING_RATE)
        patience = self._parameters.patience
        best_objective = math.inf
        stalled_epochs = 0
        for _ in range(self._parameters.epochs):
            objective = sum(self._take_step(batch) for batch in self._inputs.split(_BATCH_ROWS))
            if objective < (1 - _MIN_GAIN) * best_objective:
                best_objective = objective
                stalled_epochs = 0
            else:
                stalled_epochs += 1
            self._context.services.progress("DAG-GNN", self._estimate_progress())
            if patience > 0 and stalled_epochs == patience:
                break
        return _compute_cyclicity(self._model.compute_weights()).item()

    def _take_step(self, batch: torch.Tensor) -> float:
        """Take one gradient step, and return the objective before it."""
        self._optimiser.zero_grad()
        weights = self._model.compute_weights()
        cyclicity = _compute_cyclicity(weights)
        loss = self._model.compute_loss(batch, weights)
        objective = loss + (self._multiplier + 0.5 * self._penalty * cyclicity) * cyclicity
        objective.backward()
        self._optimiser.step()
        return objective.item()

    def _estimate_progress(self) -> float:
        """Return how near the cyclicity or the penalty is to its limit, on a log scale, since both move by factors."""
        cyclicity = min(max(self._last_cyclicity, _CYCLICITY_TOLERANCE), 1)
        by_cyclicity = math.log(cyclicity, _CYCLICITY_TOLERANCE)
        by_penalty = math.log(self._penalty, _MAX_PENALTY)
        return min(max(by_cyclicity, by_penalty), 1)


DAG_GNN = Method(dag_gnn, DagGnnParameters, tags=tag_lagged, handles=("time", "constraints"))
