"""This module presents a fitted model's nodes as Pyro sample sites."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyro
import torch
from pyro import distributions, poutine
from pyro.distributions import constraints
from torch import Tensor

from causal_tasks.dscm.equations import Equations, get_coupling_inputs, get_parent_values
from causal_tasks.dscm.images.network import ImageMechanism
from causal_tasks.dscm.mechanisms.base import Mechanism, Parents
from causal_tasks.dscm.mechanisms.flows import ContinuousFlow, Flow
from causal_tasks.dscm.mechanisms.normal import OPEN_END, compute_log_density, compute_log_mass


class _FlowTransform(distributions.transforms.Transform):
    """This transform maps noise to values. It takes any leading axes that Pyro adds for particles or enumeration."""

    bijective = True
    sign = 1
    domain = constraints.real

    def __init__(self, flow: ContinuousFlow, parents: Parents) -> None:
        super().__init__()
        self._flow = flow
        self._parents = parents
        self.codomain = _make_constraint(flow.link.lower, flow.link.upper)

    def _call(self, noise: Tensor) -> Tensor:
        shape, flat_noise, parents = _broadcast_and_flatten(noise, self._parents)
        return self._flow.predict(flat_noise, parents).reshape(shape)

    def _inverse(self, values: Tensor) -> Tensor:
        noise, _ = self._invert(values)
        return noise

    def log_abs_det_jacobian(self, noise: Tensor, values: Tensor) -> Tensor:
        """Return the log of the derivative of the values with respect to the noise."""
        _, log_slopes = self._invert(values)
        return -log_slopes

    def _invert(self, values: Tensor) -> tuple[Tensor, Tensor]:
        shape, flat_values, parents = _broadcast_and_flatten(values, self._parents)
        noise, log_slopes = self._flow.invert(flat_values, parents)
        return noise.reshape(shape), log_slopes.reshape(shape)


class _MassDistribution(distributions.TorchDistribution):
    """This is the distribution of a number with values that have a probability, such as a count.

    In a chain, `coupling` maps standard normal noise to the number's own noise.
    """

    arg_constraints: ClassVar[dict[str, object]] = {}

    def __init__(self, flow: Flow, parents: Parents, shape: torch.Size, coupling: _FlowTransform | None) -> None:
        self._flow = flow
        self._parents = parents
        self._coupling = coupling
        super().__init__(shape, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        """The support is given by its bounds alone."""
        return _make_constraint(self._flow.variable.support.lower, self._flow.variable.support.upper)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values from torch's global generator."""
        noise = torch.randn(*sample_shape, *self.batch_shape, dtype=torch.float64)
        if self._coupling:
            noise = self._coupling(noise)
        shape, flat_noise, parents = _broadcast_and_flatten(noise, self._parents)
        return self._flow.predict(flat_noise, parents).reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log-likelihood of these values."""
        shape, values, parents = _broadcast_and_flatten(value, self._parents)
        log_probs = self._flow.log_prob(values, parents).reshape(shape)
        if not self._coupling:
            return log_probs
        bounds = self._flow.compute_noise_bounds(values, parents)
        low, high = (bound.reshape(shape).clamp(-OPEN_END, OPEN_END) for bound in bounds)
        own_low = self._coupling.inv(low)
        coupled_density = compute_log_density(own_low) - self._coupling.log_abs_det_jacobian(own_low, low)
        of_density = log_probs + coupled_density - compute_log_density(low)
        of_mass = compute_log_mass(own_low, self._coupling.inv(high))
        return torch.where(log_probs.isinf(), log_probs, torch.where(low == high, of_density, of_mass))


def sample_sites(equations: Equations, rows: int) -> dict[str, Tensor]:
    """Sample every node at a Pyro site of its name, in a plate "rows", and return the values."""
    values: dict[str, Tensor] = {}
    zeros = torch.zeros(rows, dtype=torch.float64)
    with pyro.plate("rows", rows, dim=-1):
        for chain in equations.chains:
            earlier_noises: list[Tensor] = []
            for node in chain:
                mechanism = equations.mechanisms[node.name]
                parents = get_parent_values(node, values)
                shape, _, _ = _broadcast_and_flatten(zeros, parents)
                if mechanism.variable.levels and not node.chain:
                    value = _sample_level(node.name, mechanism, zeros, parents)
                elif isinstance(mechanism, ImageMechanism):
                    value = _sample_image(node.name, mechanism, parents)
                elif isinstance(mechanism, Flow):
                    coupling = None
                    if earlier_noises:
                        coupling_inputs = get_coupling_inputs(chain, earlier_noises, values)
                        coupling = _FlowTransform(equations.couplings[node.name], coupling_inputs)
                    value, natural_value = _sample_flow(node.name, mechanism, parents, shape, coupling)
                    if node.chain:
                        earlier_noises.append(_infer_noise(mechanism, parents, natural_value))
                values[node.name] = torch.as_tensor(value)
    return values


def _sample_level(name: str, mechanism: Mechanism, zeros: Tensor, parents: Parents) -> Tensor:
    """Sample the position of a level, at a site that Pyro can enumerate."""
    shape, flat_zeros, flat_parents = _broadcast_and_flatten(zeros, parents)
    positions = range(len(mechanism.variable.levels))
    logits = torch.stack([mechanism.log_prob(flat_zeros + position, flat_parents) for position in positions], 1)
    return pyro.sample(name, distributions.Categorical(logits=logits.unflatten(0, shape)))


def _make_constraint(lower: float, upper: float) -> constraints.Constraint:
    if math.isinf(upper):
        return constraints.real if math.isinf(lower) else constraints.greater_than_eq(lower)
    return constraints.less_than(upper) if math.isinf(lower) else constraints.interval(lower, upper)


def _sample_flow(
    name: str, flow: Flow, parents: Parents, shape: torch.Size, coupling: _FlowTransform | None
) -> tuple[Tensor, Tensor]:
    """Sample an ordered value. Return its value, and the value that it would have had without `pyro.do`.

    The other members of a chain follow the second, because an intervention leaves the node's noise as it was.
    """
    if not isinstance(flow, ContinuousFlow):
        distribution = _MassDistribution(flow, parents, shape, coupling)
    else:
        transforms = [_FlowTransform(flow, parents)]
        if coupling:
            transforms.insert(0, coupling)
        standard_normal = distributions.Normal(torch.zeros(shape, dtype=torch.float64), 1.0)
        distribution = distributions.TransformedDistribution(standard_normal, transforms)
    with poutine.trace() as tracer:
        value = pyro.sample(name, distribution)
    return value, tracer.trace.nodes[name]["value"]


def _infer_noise(flow: Flow, parents: Parents, values: Tensor) -> Tensor:
    """Return noise that gives these values. Where it is an interval, it is drawn with a seed from torch."""
    shape, flat_values, flat_parents = _broadcast_and_flatten(values, parents)
    if not isinstance(flow, ContinuousFlow):
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        noise = flow.abduct(flat_values, flat_parents, rng)
    else:
        noise, _ = flow.invert(flat_values, flat_parents)
    return noise.reshape(shape)


def _sample_image(name: str, mechanism: ImageMechanism, parents: Parents) -> Tensor:
    prior = distributions.Normal(torch.zeros(mechanism.latents, dtype=torch.float64), 1.0).to_event(1)
    latents = pyro.sample(f"{name}.latents", prior)
    shape, _, flat_parents = _broadcast_and_flatten(latents[..., 0], parents)
    flat_latents = latents.expand(*shape, -1).flatten(0, -2)
    mean = mechanism.compute_mean(flat_latents, flat_parents).unflatten(0, shape)
    return pyro.sample(name, distributions.Normal(mean, mechanism.spread).to_event(2))


def _broadcast_and_flatten(values: Tensor, parents: Parents) -> tuple[torch.Size, Tensor, list[Tensor]]:
    """Return the common shape of the values and their parents, and then both as float64 vectors of that many rows."""
    broadcast = torch.broadcast_tensors(values, *parents)
    flat_values, *flat_parents = (tensor.double().flatten() for tensor in broadcast)
    return broadcast[0].shape, flat_values, flat_parents
