"""This module defines what every mechanism can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms import network
from causal_tasks.dscm.mechanisms.compression import Compression
from causal_tasks.dscm.mechanisms.inputs import Inputs

Parents = Sequence[Tensor]
# Among a mechanism's stored arrays, the names of the network's weights begin with this.
WEIGHTS_PREFIX = "weights."


class Mechanism(ABC):
    """A `Mechanism` is a structural equation x = f(parents, noise). Every tensor has the rows as its first axis."""

    def __init__(self, fitted: FittedMechanism) -> None:
        self.variable = fitted.child
        self._inputs = Inputs.from_arrays(fitted.parents, fitted.arrays)
        self._compress = Compression.from_arrays(fitted.arrays)
        self._arrays = {name: torch.tensor(values, dtype=torch.float64) for name, values in fitted.arrays.items()}
        self._weights = {
            name.removeprefix(WEIGHTS_PREFIX): values
            for name, values in self._arrays.items()
            if name.startswith(WEIGHTS_PREFIX)
        }

    @abstractmethod
    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-likelihood of each value given its parents."""

    @abstractmethod
    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Return noise that gives these values. Where it is not unique, draw it from its posterior."""

    @abstractmethod
    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw the noise of that many rows from its prior."""

    @abstractmethod
    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the values that this noise and these parents give."""

    def _make_stack_of_one(self, inputs: Tensor) -> tuple[network.Weights, Tensor]:
        """Give the weights and inputs the stack axis that a network expects, and treat the inputs as in training."""
        weights = {name: values[None] for name, values in self._weights.items()}
        spare_inputs = weights["direct"].shape[-1] - len(inputs)
        return weights, pad(self._compress(inputs), (0, 0, 0, spare_inputs))[None]

    def _run_network(self, inputs: Tensor) -> Tensor:
        """Return the network's outputs as a matrix of outputs x rows."""
        return network.Network(*self._make_stack_of_one(inputs)).outputs[0]
