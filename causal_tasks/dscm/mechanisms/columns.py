"""This module evaluates the trained mechanism of a table column, in float64."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms import network
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.mechanisms.normal import compute_log_density, compute_log_mass
from causal_tasks.randomness import derive_rng

Parents = Sequence[Tensor]
# Among a mechanism's stored arrays, the names of the network's weights begin with this.
WEIGHTS_PREFIX = "weights."


class Mechanism(ABC):
    """A `Mechanism` is a structural equation x = f(parents, noise). Every tensor has the rows as its first axis."""

    def __init__(self, fitted: FittedMechanism) -> None:
        self.variable = fitted.child
        self._inputs = Inputs.from_arrays(fitted.parents, fitted.arrays)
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
        """Give the weights and inputs the stack axis that a network expects, and pad the inputs as in training."""
        weights = {name: values[None] for name, values in self._weights.items()}
        spare_inputs = weights["direct"].shape[-1] - len(inputs)
        return weights, pad(inputs, (0, 0, 0, spare_inputs))[None]


class Flow(Mechanism):
    """A `Flow` is an invertible map between a continuous value and standard normal noise.

    From value to noise, its steps are a logarithm if the variable is positive, the residual of a fixed least-squares
    line, a conditional affine step, and a spline. A linear mechanism has no network, and ends at the residual.
    """

    @property
    def is_logged(self) -> bool:
        """This is true if the first step takes the value's logarithm."""
        return bool(self._arrays["is_logged"])

    def invert(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the noise that gives these values, and the log of its derivative with respect to the value."""
        inputs = self._inputs(parents, len(values))
        log_slopes = -self._arrays["spread"].log().expand(len(values))
        if self.is_logged:
            values = values.log()
            log_slopes = log_slopes - values
        residuals = (values - self._predict_line(inputs)) / self._arrays["spread"]
        if not self._weights:
            return residuals, log_slopes
        flow = network.FlowLoss(*self._make_stack_of_one(inputs), residuals[None, None])
        return flow.noise[0], log_slopes + flow.log_slopes[0]

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-density by the change of variables. It is minus infinity outside the support."""
        lower_limit = 0 if self.is_logged else -torch.inf
        is_possible = values > lower_limit
        noise, log_slopes = self.invert(torch.where(is_possible, values, 1.0), parents)
        return torch.where(is_possible, compute_log_density(noise) + log_slopes, -torch.inf)

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Return the one noise that gives each value."""
        noise, _ = self.invert(values, parents)
        return noise

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw standard normal noise."""
        return torch.tensor(rng.normal(size=rows))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Run the flow from noise to values."""
        inputs = self._inputs(parents, len(noise))
        residuals = noise
        if self._weights:
            residuals = network.predict_residuals(*self._make_stack_of_one(inputs), noise[None])[0]
        values = self._predict_line(inputs) + residuals * self._arrays["spread"]
        return values.exp() if self.is_logged else values

    def abduct_for_chain(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the noise that a chain's couplings are fitted to and scored on. It is the same at every call."""
        return self.abduct(values, parents, derive_rng(0, "noise in a chain", self.variable.name))

    def _predict_line(self, inputs: Tensor) -> Tensor:
        return self._arrays["centre"] + self._arrays["slopes"] @ inputs


class CountFlow(Flow):
    """A `CountFlow` rounds a flow's value to a count.

    All that lies below the smallest count becomes that count, so zeros can have any share. A logged flow models the
    count plus 1.
    """

    @property
    def min_count(self) -> int:
        """The smallest possible count is 1 for a positive variable, and 0 otherwise."""
        return 1 if self.variable.positive else 0

    @property
    def _offset(self) -> int:
        return 1 if self.is_logged else 0

    def compute_noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the lower and upper ends of the interval of noise that gives each count."""
        counts = values.clamp(min=self.min_count)
        low, _ = self.invert(counts - 0.5 + self._offset, parents)
        high, _ = self.invert(counts + 0.5 + self._offset, parents)
        return torch.where(values <= self.min_count, -torch.inf, low), high

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-probability of each count's interval of noise."""
        log_mass = compute_log_mass(*self.compute_noise_bounds(values, parents))
        return torch.where(values >= self.min_count, log_mass, -torch.inf)

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Draw noise from the standard normal truncated to each count's interval."""
        low, high = self.compute_noise_bounds(values, parents)
        # An interval above 0 is mirrored, because the distribution function keeps its digits only in the lower tail.
        sign = torch.where(low > 0, -1.0, 1.0)
        cdf_low = torch.special.log_ndtr(sign * low).exp()
        cdf_high = torch.special.log_ndtr(sign * high).exp()
        quantiles = cdf_low.lerp(cdf_high, torch.tensor(rng.random(len(low))))
        noise = sign * torch.special.ndtri(quantiles)
        # So far out that the quantiles underflow to 0, the nearer end has all the probability.
        nearer_end = torch.where(low > 0, low, high)
        return torch.where(noise.isfinite(), noise, nearer_end)

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Run the flow from noise to values, and round them to counts."""
        unrounded = super().predict(noise, parents) - self._offset
        # Adding 0.0 turns a negative zero into a plain one.
        return unrounded.round().clamp(min=self.min_count) + 0.0


class CategoricalMechanism(Mechanism):
    """This is a Gumbel-max mechanism: it picks the class whose log-probability plus Gumbel noise is largest."""

    def compute_class_log_probs(self, parents: Parents, rows: int) -> Tensor:
        """Return the log-probabilities of the classes, as a matrix of rows x classes."""
        weights, inputs = self._make_stack_of_one(self._inputs(parents, rows))
        logits = network.Network(weights, inputs).outputs[0]
        return logits[: len(self.variable.levels)].T.log_softmax(1)

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-probability of each row's class."""
        log_probs = self.compute_class_log_probs(parents, len(values))
        return log_probs.gather(1, values.long()[:, None])[:, 0]

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Draw Gumbel noise under which each row's class wins.

        The maximum is a standard Gumbel whichever class won, and the other classes are truncated below it.
        """
        log_probs = self.compute_class_log_probs(parents, len(values))
        gumbels = self.draw_noise(len(values), rng)
        has_won = one_hot(values.long(), len(self.variable.levels)).bool()
        maximum = gumbels[has_won][:, None]
        truncated = -torch.logaddexp(-maximum, -(gumbels + log_probs))
        return torch.where(has_won, maximum, truncated) - log_probs

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw a standard Gumbel variable for each row and class."""
        return torch.tensor(rng.gumbel(size=(rows, len(self.variable.levels))))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the position of the class that wins in each row."""
        return (self.compute_class_log_probs(parents, len(noise)) + noise).argmax(1).double()


def build_column_mechanism(fitted: FittedMechanism) -> CategoricalMechanism | Flow:
    """Build the mechanism that suits the type of a table column."""
    if fitted.child.levels:
        return CategoricalMechanism(fitted)
    if fitted.child.count:
        return CountFlow(fitted)
    return Flow(fitted)
