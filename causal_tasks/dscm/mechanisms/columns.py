"""Trained mechanisms of one table column, evaluated in float64."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from causal_tasks.dscm.family import Fitted
from causal_tasks.dscm.mechanisms import network
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.mechanisms.network import log_normal, log_normal_between
from causal_tasks.randomness import stream

Parents = Sequence[Tensor]
WEIGHTS = "weights."


class Mechanism(ABC):
    """x = f(parents, noise). Every tensor has rows as its first axis."""

    def __init__(self, fitted: Fitted) -> None:
        self.variable, self._inputs = fitted.child, Inputs.stored(fitted.parents, fitted.arrays)
        self._arrays = {name: torch.tensor(values, dtype=torch.float64) for name, values in fitted.arrays.items()}

    @abstractmethod
    def log_prob(self, values: Tensor, parents: Parents) -> Tensor: ...

    @abstractmethod
    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Noise that gives these values; a draw from its posterior where it is not unique."""

    @abstractmethod
    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def predict(self, noise: Tensor, parents: Parents) -> Tensor: ...

    def _weights(self) -> Mapping[str, Tensor]:
        return {name.removeprefix(WEIGHTS): each for name, each in self._arrays.items() if name.startswith(WEIGHTS)}

    def _stack_of_one(self, inputs: Tensor) -> tuple[network.Weights, Tensor]:
        weights = {name: values[None] for name, values in self._weights().items()}
        return weights, pad(inputs, (0, 0, 0, weights["direct"].shape[-1] - len(inputs)))[None]


class Flow(Mechanism):
    """From a value to standard normal noise: a logarithm if it is positive, the residual of a fixed least-squares
    line, a conditional affine step, and a spline. A linear mechanism ends at the residual."""

    @property
    def is_logged(self) -> bool:
        return bool(self._arrays["is_logged"])

    def to_noise(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """The noise, and the log of its derivative by the value."""
        inputs, log_slope = self._inputs(parents, len(values)), -self._arrays["spread"].log().expand(len(values))
        if self.is_logged:
            values = values.log()
            log_slope = log_slope - values
        residuals = (values - self._line(inputs)) / self._arrays["spread"]
        if not self._weights():
            return residuals, log_slope
        flow = network.FlowLoss(*self._stack_of_one(inputs), residuals[None, None])
        return flow.noise[0], log_slope + flow.log_slopes[0]

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        is_possible = values > (0 if self.is_logged else -torch.inf)
        noise, log_slope = self.to_noise(torch.where(is_possible, values, 1.0), parents)
        return torch.where(is_possible, log_normal(noise) + log_slope, -torch.inf)

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        return self.to_noise(values, parents)[0]

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        return torch.tensor(rng.normal(size=rows))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        inputs = self._inputs(parents, len(noise))
        residuals = network.from_noise(*self._stack_of_one(inputs), noise[None])[0] if self._weights() else noise
        values = self._line(inputs) + residuals * self._arrays["spread"]
        return values.exp() if self.is_logged else values

    def noise_in_chain(self, values: Tensor, parents: Parents) -> Tensor:
        """What its mates are fitted to, and scored on."""
        return self.abduct(values, parents, stream(0, "noise in a chain", self.variable.name))

    def _line(self, inputs: Tensor) -> Tensor:
        return self._arrays["centre"] + self._arrays["slopes"] @ inputs


class Counts(Flow):
    """A flow's value, rounded. All that lies below the least count is that count, so zeros can have any share.

    A logged flow is of the count plus 1.
    """

    def noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Between which the noise gives these counts."""
        least = int(self.variable.positive)
        low, high = (
            self.to_noise(values.clamp(min=least) + end + int(self.is_logged), parents)[0] for end in (-0.5, 0.5)
        )
        return torch.where(values <= least, -torch.inf, low), high

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        between = log_normal_between(*self.noise_bounds(values, parents))
        return torch.where(values >= int(self.variable.positive), between, -torch.inf)

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        low, high = self.noise_bounds(values, parents)
        sign = torch.where(low > 0, -1.0, 1.0)
        shares = (
            torch.special.log_ndtr(sign * low)
            .exp()
            .lerp(torch.special.log_ndtr(sign * high).exp(), torch.tensor(rng.random(len(low))))
        )
        noise = sign * torch.special.ndtri(shares)
        # Too far out for the shares to be told from 0, the nearer end has all the probability.
        return torch.where(noise.isfinite(), noise, torch.where(low > 0, low, high))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        return (super().predict(noise, parents) - int(self.is_logged)).round().clamp(
            min=int(self.variable.positive)
        ) + 0.0


class Categories(Mechanism):
    """Gumbel-max: the class with the largest sum of its log-probability and a Gumbel variable of its own."""

    def log_probabilities(self, parents: Parents, rows: int) -> Tensor:
        logits = network.Network(*self._stack_of_one(self._inputs(parents, rows))).outputs[0]
        return logits[: len(self.variable.levels)].T.log_softmax(1)

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        return self.log_probabilities(parents, len(values)).gather(1, values.long()[:, None])[:, 0]

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """The maximum is a standard Gumbel whichever class won; the others are truncated below it."""
        logits, free = self.log_probabilities(parents, len(values)), self.draw_noise(len(values), rng)
        has_won = one_hot(values.long(), len(self.variable.levels)).bool()
        top = free[has_won][:, None]
        return torch.where(has_won, top, -torch.logaddexp(-top, -(free + logits))) - logits

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        return torch.tensor(rng.gumbel(size=(rows, len(self.variable.levels))))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        return (self.log_probabilities(parents, len(noise)) + noise).argmax(1).double()


def mechanism_of(fitted: Fitted) -> Categories | Flow:
    return Categories(fitted) if fitted.child.levels else Counts(fitted) if fitted.child.count else Flow(fitted)
