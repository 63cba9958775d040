"""DAG-GNN (Yu et al., 2019), with optional lags."""

import math

import numpy as np
import torch
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.results.weight_matrices import allowed_weights, thresholded
from causal_tasks.discovery.shared_parameters import Lagged, tag_lagged
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.torch_runs import one_thread, trainable

_UNITS = 64
_BATCH_ROWS = 100
_LEARNING_RATE = 3e-3
_ACYCLIC_ENOUGH = 1e-8
_LARGEST_PENALTY = 1e20
_MOST_ROUNDS = 100
# The share by which a pass must lower the objective to count as a gain.
_LEAST_GAIN = 1e-3


class DagGnnParameters(Lagged):
    epochs: int = Field(default=300, ge=1, description="the most passes over the data per round of the constraint")
    patience: int = Field(default=10, ge=0, description="passes without gain that end a round; 0 never stops early")


class _Autoencoder:
    """Encodes z = (I - A.T) f(x) and decodes g((I - A.T)^-1 z), for scalar MLPs f and g that all nodes share.

    The published code trains on the mean of z, so the inverse cancels and the decoder sees f(x). Earlier rows
    enter through further blocks of A, which may hold cycles.
    """

    def __init__(self, allowed: np.ndarray, rng: np.random.Generator) -> None:
        def mlp() -> list[torch.Tensor]:
            first, second = rng.normal(0, math.sqrt(2 / (1 + _UNITS)), (2, _UNITS))
            return [trainable(first), trainable(rng.uniform(-1, 1, _UNITS)), trainable(second), trainable(np.zeros(1))]

        self._encoder, self._decoder = mlp(), mlp()
        self._decoder[1] = trainable(np.zeros(_UNITS))
        self._raw, self._shift = trainable(np.zeros(allowed.shape)), trainable(np.zeros(1))
        self._allowed = torch.tensor(allowed, dtype=torch.float32)
        self.parameters = [*self._encoder, *self._decoder, self._raw, self._shift]

    def weights(self) -> torch.Tensor:
        return torch.sinh(3 * self._raw) * self._allowed

    def loss(self, batch: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        nodes, encoded = weights.shape[1], _apply(self._encoder, batch)
        latent = encoded[:, :nodes] - (encoded + self._shift) @ weights
        error = _apply(self._decoder, encoded[:, :nodes]) - batch[:, :nodes]
        return (latent.square().sum() + error.square().sum()) / (2 * len(batch))


def _apply(mlp: list[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    first, biases, second, offset = mlp
    return torch.addcmul(biases, values[..., None], first).relu() @ second + offset


def _cyclicity(weights: torch.Tensor) -> torch.Tensor:
    nodes = weights.shape[1]
    step = torch.eye(nodes, dtype=torch.float64) + weights[:nodes].double().square() / nodes
    return torch.linalg.matrix_power(step, nodes).trace() - nodes


def dag_gnn(dataset: Dataset, prior: Prior | None, parameters: DagGnnParameters, context: Context) -> Result:
    """A graph autoencoder trained under a smooth acyclicity constraint."""
    weights = dag_gnn_weights(dataset, parameters, context, prior)
    return thresholded(Constraints(prior, dataset.names), weights, parameters.threshold)


@one_thread()
def dag_gnn_weights(
    dataset: Dataset, parameters: DagGnnParameters, context: Context, prior: Prior | None = None
) -> np.ndarray:
    inputs = torch.tensor(parameters.windows(dataset), dtype=torch.float32)
    allowed = allowed_weights(Constraints(prior, dataset.names), parameters.lags)
    model = _Autoencoder(allowed, context.stream("dag_gnn"))
    optimiser = torch.optim.Adam(model.parameters, fused=True)

    def descend(batch: torch.Tensor, penalty: float, multiplier: float) -> float:
        optimiser.zero_grad()
        weights = model.weights()
        cyclicity = _cyclicity(weights)
        (objective := model.loss(batch, weights) + (multiplier + 0.5 * penalty * cyclicity) * cyclicity).backward()
        optimiser.step()
        return objective.item()

    def train(penalty: float, multiplier: float) -> float:
        optimiser.param_groups[0]["lr"] = min(max(_LEARNING_RATE / max(math.log10(penalty), 1e-9), 1e-4), 1e-2)
        best, stalled = math.inf, 0
        for _ in range(parameters.epochs):
            total = sum(descend(batch, penalty, multiplier) for batch in inputs.split(_BATCH_ROWS))
            best, stalled = (total, 0) if total < (1 - _LEAST_GAIN) * best else (best, stalled + 1)
            context.services.progress("DAG-GNN", _share_done(penalty, violation))
            if stalled == parameters.patience > 0:
                break
        return _cyclicity(model.weights()).item()

    penalty, multiplier, violation = 1.0, 0.0, math.inf
    for _ in range(_MOST_ROUNDS):
        while (reached := train(penalty, multiplier)) > max(
            0.25 * violation, _ACYCLIC_ENOUGH
        ) and penalty < _LARGEST_PENALTY:
            penalty *= 10
        violation = reached
        multiplier += penalty * violation
        context.report_step(cyclicity=violation)
        if not violation > _ACYCLIC_ENOUGH or penalty >= _LARGEST_PENALTY:
            break
    return np.asarray(model.weights().detach().numpy())


def _share_done(penalty: float, violation: float) -> float:
    """Training ends when either reaches its limit, and both move by factors."""
    acyclicity = math.log(min(max(violation, _ACYCLIC_ENOUGH), 1), _ACYCLIC_ENOUGH)
    return min(max(acyclicity, math.log(penalty, _LARGEST_PENALTY)), 1)


DAG_GNN = Method(dag_gnn, DagGnnParameters, tags=tag_lagged, handles=("time", "constraints"))
