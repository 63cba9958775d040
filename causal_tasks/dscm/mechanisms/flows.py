"""This module evaluates the mechanisms of ordered values, each an increasing function of one normal noise."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.mechanisms.base import Mechanism, Parents
from causal_tasks.dscm.mechanisms.curves import Curve
from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.dscm.mechanisms.normal import compute_log_density, compute_log_mass, draw_truncated
from causal_tasks.randomness import derive_rng

# Multiples of a step are rounded to this many decimals, so that three times 0.1 is 0.3.
_DECIMALS = 6


class Flow(Mechanism):
    """A `Flow` gives ordered values that grow with standard normal noise.

    A value with a density comes from one noise, and a value with a probability from an interval of noise.
    """

    @abstractmethod
    def compute_noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the ends of the interval of noise that gives each value. They are equal where it has a density."""

    def abduct(self, values: Tensor, parents: Parents, rng: np.random.Generator) -> Tensor:
        """Return the noise that gives each value, drawn from the standard normal where it is an interval."""
        low, high = self.compute_noise_bounds(values, parents)
        return torch.where(low == high, low, draw_truncated(low, high, rng))

    def abduct_for_chain(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the noise that a chain's couplings are fitted to and scored on. It is the same at every call."""
        return self.abduct(values, parents, derive_rng(0, "noise in a chain", self.variable.name))

    def draw_noise(self, rows: int, rng: np.random.Generator) -> Tensor:
        """Draw standard normal noise."""
        return torch.tensor(rng.normal(size=rows))


class _Conditions(NamedTuple):
    """`_Conditions` hold what the parents give each row. A linear mechanism has no network to give `shape`."""

    location: Tensor
    scale: Tensor
    shape: network.FlowParameters | None


class _LatentFlow(Flow):
    """A `_LatentFlow` makes a latent number from the noise, by a spline, a tail map, a scale and a location.

    The location is a fixed line, plus a fixed curve if the mean is curved, plus the network's shift. Beyond the range
    of the fitted parents it goes on straight, and the scale and the spline stay as they are at the edge.
    """

    def __init__(self, fitted: FittedMechanism) -> None:
        super().__init__(fitted)
        self._curve = Curve.from_arrays(fitted.arrays)
        self.link = Link(*fitted.arrays["link"].tolist())

    def _condition(self, parents: Parents, rows: int) -> _Conditions:
        inputs = self._inputs(parents, rows)
        spread = self._arrays["spread"].expand(rows)
        if not self._weights:
            return _Conditions(self._follow_line(inputs), spread, None)
        inside = self._inputs.clamp(inputs)
        at_edge = self._follow_line(inside) + self._bend(inside)
        beyond = self._arrays["slopes"] @ (inputs - inside)
        if not self._arrays["is_straight"]:
            beyond = beyond + self._inputs.continue_straight(self._bend, inputs)
        if math.isfinite(self.link.knee):
            # Under a logarithm, a steady rise would be exponential growth, which the data have not shown.
            beyond = torch.minimum(beyond, beyond.abs().log1p())
        step = network.FlowParameters(*self._make_stack_of_one(inside))
        return _Conditions(at_edge + beyond, spread * step.scale[0], step)

    def _follow_line(self, inputs: Tensor) -> Tensor:
        return self._arrays["centre"] + self._arrays["slopes"] @ inputs

    def _bend(self, inputs: Tensor) -> Tensor:
        """Return what the network and the curve add to the line."""
        shift = self._arrays["spread"] * self._run_network(inputs)[0]
        return shift + self._curve(self._compress(inputs)) if self._curve else shift

    def _infer_noise(self, latents: Tensor, conditions: _Conditions) -> tuple[Tensor, Tensor]:
        """Return the noise that gives these latent numbers, and the log of its derivative with respect to them."""
        standardised = (latents - conditions.location) / conditions.scale
        if conditions.shape is None:
            return standardised, -conditions.scale.log()
        tail_pass, spline_pass = conditions.shape.shape_noise(standardised[None])
        log_slopes = tail_pass.compute_log_slopes() + spline_pass.log_slopes
        return spline_pass.outputs[0], log_slopes[0] - conditions.scale.log()

    def _predict_latents(self, noise: Tensor, parents: Parents) -> Tensor:
        conditions = self._condition(parents, len(noise))
        if shape := conditions.shape:
            noise = shape.tail_map.invert(spline.invert(shape.spline_parameters, noise[None]))[0]
        return conditions.location + conditions.scale * noise


class ContinuousFlow(_LatentFlow):
    """A `ContinuousFlow` is an invertible map between noise and a value, which its link keeps within its bounds."""

    def invert(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the noise that gives these values, and the log of its derivative with respect to the value."""
        latents, link_log_slopes = self.link.apply(values)
        noise, log_slopes = self._infer_noise(latents, self._condition(parents, len(values)))
        return noise, log_slopes + link_log_slopes

    def compute_noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return each value's one noise, twice. It is infinite at a bound and beyond."""
        noise, _ = self.invert(self._replace_impossible(values), parents)
        noise = torch.where(values <= self.link.lower, -torch.inf, noise)
        noise = torch.where(values >= self.link.upper, torch.inf, noise)
        return noise, noise

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-density by the change of variables. It is minus infinity outside the support."""
        possible_values = self._replace_impossible(values)
        noise, log_slopes = self.invert(possible_values, parents)
        return torch.where(possible_values == values, compute_log_density(noise) + log_slopes, -torch.inf)

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Run the flow from noise to values."""
        values = self.link.invert(self._predict_latents(noise, parents))
        return torch.where(noise.isinf(), torch.nan, values)

    def _replace_impossible(self, values: Tensor) -> Tensor:
        is_possible = (values > self.link.lower) & (values < self.link.upper)
        return torch.where(is_possible, values, self.link.invert(self._arrays["centre"]))


class _IntervalFlow(_LatentFlow):
    """An `_IntervalFlow` cuts the latent number into intervals, one for each value."""

    @abstractmethod
    def _find_latent_bounds(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ends of each value's latent interval."""

    def compute_noise_bounds(self, values: Tensor, parents: Parents) -> tuple[Tensor, Tensor]:
        """Return the lower and upper ends of the interval of noise that gives each value."""
        conditions = self._condition(parents, len(values))
        bounds = []
        for latents in self._find_latent_bounds(values):
            noise, _ = self._infer_noise(latents.nan_to_num(posinf=0, neginf=0), conditions)
            bounds.append(torch.where(latents.isinf(), latents, noise))
        return bounds[0], bounds[1]

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-probability of each value's interval of noise. It is minus infinity beyond the bounds."""
        support = self.variable.support
        is_possible = (values >= support.lower) & (values <= support.upper)
        return torch.where(is_possible, compute_log_mass(*self.compute_noise_bounds(values, parents)), -torch.inf)


class RoundedFlow(_IntervalFlow):
    """A `RoundedFlow` rounds to a multiple of a step, as a count does to 1. All beyond a bound becomes that bound."""

    def _find_latent_bounds(self, values: Tensor) -> tuple[Tensor, Tensor]:
        support = self.variable.support
        inside = values.clamp(support.lower, support.upper)
        low, _ = self.link.apply(inside - support.step / 2)
        high, _ = self.link.apply(inside + support.step / 2)
        return torch.where(inside == support.lower, -torch.inf, low), torch.where(
            inside == support.upper, torch.inf, high
        )

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Run the flow from noise to values, and round them."""
        support = self.variable.support
        steps = (self.link.invert(self._predict_latents(noise, parents)) / support.step).round()
        values = steps * support.step
        if not support.step.is_integer():
            values = values.round(decimals=_DECIMALS)
        # Adding 0.0 turns a negative zero into a plain one.
        return values.clamp(support.lower, support.upper) + 0.0


class CensoredFlow(_IntervalFlow):
    """A `CensoredFlow` is continuous between its bounds, and all that lies beyond a bound becomes that bound."""

    def _find_latent_bounds(self, values: Tensor) -> tuple[Tensor, Tensor]:
        support = self.variable.support
        inside = values.clamp(support.lower, support.upper)
        low = torch.where(inside == support.lower, -torch.inf, inside)
        return low, torch.where(inside == support.upper, torch.inf, inside)

    def log_prob(self, values: Tensor, parents: Parents) -> Tensor:
        """Return the log-density between the bounds, and the log-probability at them."""
        support = self.variable.support
        noise, log_slopes = self._infer_noise(values, self._condition(parents, len(values)))
        is_between = (values > support.lower) & (values < support.upper)
        return torch.where(is_between, compute_log_density(noise) + log_slopes, super().log_prob(values, parents))

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Run the flow from noise to values, and cut them off at the bounds."""
        return self._predict_latents(noise, parents).clamp(self.variable.support.lower, self.variable.support.upper)


class OrdinalFlow(_IntervalFlow):
    """An `OrdinalFlow` gives one of a list of values, or the position of one of the ordered levels."""

    def __init__(self, fitted: FittedMechanism) -> None:
        super().__init__(fitted)
        self._values = torch.tensor(self.variable.value_support.every_value)

    def _find_latent_bounds(self, values: Tensor) -> tuple[Tensor, Tensor]:
        positions = torch.bucketize(values.contiguous(), (self._values[:-1] + self._values[1:]) / 2)
        return self._arrays["cuts"][positions], self._arrays["cuts"][positions + 1]

    def predict(self, noise: Tensor, parents: Parents) -> Tensor:
        """Return the value between whose cuts each row's latent number falls."""
        return self._values[torch.bucketize(self._predict_latents(noise, parents), self._arrays["cuts"][1:-1])]
