"""A fitted model's nodes as Pyro sample sites."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyro
import torch
from pyro import distributions, poutine
from pyro.distributions import constraints
from torch import Tensor

from causal_tasks.dscm.equations import Equations, coupled_to, parents_of
from causal_tasks.dscm.images.network import Images
from causal_tasks.dscm.mechanisms.columns import Categories, Counts, Flow, Parents
from causal_tasks.dscm.mechanisms.interval_regression import FAR_BELOW
from causal_tasks.dscm.mechanisms.network import log_normal_between


class _FlowTransform(distributions.transforms.Transform):
    """From noise to values. It takes any leading axes that Pyro adds for particles or enumeration."""

    bijective, sign, domain = True, 1, constraints.real

    def __init__(self, flow: Flow, parents: Parents) -> None:
        super().__init__()
        self._flow, self._parents = flow, parents
        self.codomain = constraints.positive if flow.is_logged else constraints.real

    def _call(self, noise: Tensor) -> Tensor:
        shape, (noise, *parents) = _flattened([noise, *self._parents])
        return self._flow.predict(noise, parents).reshape(shape)

    def _inverse(self, values: Tensor) -> Tensor:
        return self._backwards(values)[0]

    def log_abs_det_jacobian(self, noise: Tensor, values: Tensor) -> Tensor:
        return -self._backwards(values)[1]

    def _backwards(self, values: Tensor) -> list[Tensor]:
        shape, (values, *parents) = _flattened([values, *self._parents])
        return [each.reshape(shape) for each in self._flow.to_noise(values, parents)]


class _CountDistribution(distributions.TorchDistribution):
    """`coupling` takes standard normal noise to the count's own, in a chain."""

    arg_constraints: ClassVar[dict[str, object]] = {}
    support = constraints.nonnegative

    def __init__(self, counts: Counts, parents: Parents, shape: torch.Size, coupling: _FlowTransform | None) -> None:
        self._counts, self._parents, self._coupling = counts, parents, coupling
        super().__init__(shape, validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = torch.randn(*sample_shape, *self.batch_shape, dtype=torch.float64)
        shape, (noise, *parents) = _flattened([self._coupling(noise) if self._coupling else noise, *self._parents])
        return self._counts.predict(noise, parents).reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        low, high = self._bounds(value)
        if self._coupling:
            low, high = self._coupling.inv(low.nan_to_num(neginf=FAR_BELOW)), self._coupling.inv(high)
        return torch.where(value >= int(self._counts.variable.positive), log_normal_between(low, high), -torch.inf)

    def noise_of(self, value: Tensor) -> Tensor:
        shape, (value, *parents) = _flattened([value, *self._parents])
        return self._counts.abduct(value, parents, np.random.default_rng(int(torch.randint(2**62, ())))).reshape(shape)

    def _bounds(self, value: Tensor) -> list[Tensor]:
        shape, (value, *parents) = _flattened([value, *self._parents])
        return [each.reshape(shape) for each in self._counts.noise_bounds(value, parents)]


def _flattened(tensors: Sequence[Tensor]) -> tuple[torch.Size, list[Tensor]]:
    alike = torch.broadcast_tensors(*tensors)
    return alike[0].shape, [each.double().flatten() for each in alike]


def sample_sites(equations: Equations, rows: int) -> dict[str, Tensor]:
    values: dict[str, Tensor] = {}
    zeros = torch.zeros(rows, dtype=torch.float64)
    with pyro.plate("rows", rows, dim=-1):
        for chain in equations.components:
            noises: list[Tensor] = []
            for node in chain:
                mechanism, parents = equations.mechanisms[node.name], parents_of(node, values)
                shape, (_, *flat) = _flattened([zeros, *parents])
                if isinstance(mechanism, Categories):
                    logits = mechanism.log_probabilities(flat, shape.numel()).unflatten(0, shape)
                    values[node.name] = pyro.sample(node.name, distributions.Categorical(logits=logits))
                elif isinstance(mechanism, Images):
                    values[node.name] = _image_site(node.name, mechanism, parents)
                elif isinstance(mechanism, Flow):
                    steps = [_FlowTransform(mechanism, parents)]
                    if noises:
                        steps.insert(
                            0, _FlowTransform(equations.couplings[node.name], coupled_to(chain, noises, values))
                        )
                    if isinstance(mechanism, Counts):
                        site = _CountDistribution(mechanism, parents, shape, steps[0] if noises else None)
                        noise_of = site.noise_of
                    else:
                        base = distributions.Normal(zeros.expand(shape), 1.0)
                        site, noise_of = distributions.TransformedDistribution(base, steps), steps[-1].inv
                    # `pyro.do` returns the value that it sets, but a chain's mates follow the one that it replaced.
                    with poutine.trace() as tracer:
                        values[node.name] = pyro.sample(node.name, site)
                    noises += [noise_of(tracer.trace.nodes[node.name]["value"])] if node.chain else []
                values[node.name] = torch.as_tensor(values[node.name])
    return values


def _image_site(name: str, mechanism: Images, parents: Parents) -> Tensor:
    prior = distributions.Normal(torch.zeros(mechanism.latents, dtype=torch.float64), 1.0).to_event(1)
    latents = pyro.sample(f"{name}.latents", prior)
    shape, (_, *flat) = _flattened([latents[..., 0], *parents])
    mean = mechanism.mean(latents.expand(*shape, -1).flatten(0, -2), flat).unflatten(0, shape)
    return pyro.sample(name, distributions.Normal(mean, mechanism.spread()).to_event(2))
