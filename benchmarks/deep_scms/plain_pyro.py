"""The peer for deep SCM training has one Pyro model for each node, trained by stochastic variational inference.

It has our architecture, first weights, least-squares line, batches and choice of epoch. It uses Pyro's own layers,
spline and optimiser, and lacks our running mean of the weights. Pyro's argument checks are off, which favours it.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
import pyro
import torch
from pyro import distributions
from pyro.distributions import transforms
from pyro.infer import SVI, Trace_ELBO
from pyro.nn import DenseNN
from torch import Tensor, nn

from causal_tasks.dscm.family import Family
from causal_tasks.dscm.mechanisms import network, spline
from causal_tasks.dscm.mechanisms.compression import Compression
from causal_tasks.dscm.mechanisms.curves import Curve
from causal_tasks.dscm.mechanisms.inputs import Inputs
from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.dscm.training import stack
from causal_tasks.dscm.training.candidates import list_candidates

# Softplus turns this into a derivative of 1, so the spline starts as the identity.
_UNIT_DERIVATIVE = math.log(math.e - 1)


class _Regression(NamedTuple):
    """A `_Regression` is what remains to learn of a family once its line and its curve are taken off."""

    features: Tensor
    residuals: Tensor
    first_weights: dict[str, np.ndarray]
    held_out_log_jacobian: float


class _ConditionalFlow(nn.Module):
    """A `_ConditionalFlow` passes Gaussian noise through a spline, and then shifts and scales it by the parents."""

    def __init__(self, feature_count: int, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.hidden = DenseNN(feature_count, list(network.HIDDEN_SIZES), [2], nonlinearity=nn.SiLU())
        self.direct = nn.Linear(feature_count, 2, bias=False)
        self.spline = transforms.Spline(1, spline.BINS, spline.BOUND, order="quadratic")
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.zero_()
            self.spline.unnormalized_derivatives.fill_(_UNIT_DERIVATIVE)
            for layer, name in zip(self.hidden.layers, ("first", "second"), strict=False):
                layer.weight.copy_(torch.tensor(weights[name][:, : layer.in_features]))
                layer.bias.copy_(torch.tensor(weights[f"{name}_bias"][:, 0]))

    def make_distribution(self, features: Tensor) -> distributions.TorchDistribution:
        """Return the distribution of the node in each row."""
        shift, raw_scale = (self.hidden(features) + self.direct(features)).split(1, -1)
        log_scale = network.SCALE_LIMIT * (raw_scale / network.SCALE_LIMIT).tanh()
        affine = transforms.AffineTransform(shift, log_scale.exp())
        noise = distributions.Normal(torch.zeros_like(shift), 1.0)
        return distributions.TransformedDistribution(noise, [self.spline.inv, affine]).to_event(1)

    def observe(self, features: Tensor, values: Tensor) -> None:
        """Act as the Pyro model, whose loss is the mean negative log-likelihood of the rows."""
        pyro.module("node", self)
        with pyro.plate("rows", len(values)), pyro.poutine.scale(scale=1 / len(values)):
            pyro.sample("value", self.make_distribution(features), obs=values)

    def compute_mean_log_prob(self, features: Tensor, values: Tensor) -> float:
        """Return the mean log-density of the rows."""
        with torch.no_grad():
            return float(self.make_distribution(features).log_prob(values).mean())


def compute_held_out_likelihood(family: Family, epochs: int) -> float:
    """Train a continuous family for that many epochs, and return the mean log-likelihood of its held-out rows."""
    pyro.enable_validation(False)
    pyro.clear_param_store()
    settings = family.training
    split = family.split()
    features, residuals, first_weights, log_jacobian = _prepare_regression(family, split.held_out)
    flow = _ConditionalFlow(features.shape[1], first_weights)

    def choose_options(name: str) -> dict[str, float]:
        is_hidden = "hidden" in name and name.endswith("weight")
        decay = float(stack.compute_decay(len(split.training))) if is_hidden else 0
        return {"lr": settings.learning_rate, "weight_decay": decay}

    optimiser = pyro.optim.PyroOptim(torch.optim.AdamW, choose_options, {"clip_norm": stack.MAX_GRADIENT_NORM})
    # The model has no latent variable, so its guide is empty.
    svi = SVI(flow.observe, lambda *_: None, optimiser, Trace_ELBO())

    best_score = flow.compute_mean_log_prob(features[split.validation], residuals[split.validation])
    best_state = copy.deepcopy(flow.state_dict())
    for epoch in range(1, epochs + 1):
        for batch in stack.draw_batches(len(split.training), settings.batch_size, epoch):
            rows = split.training[batch]
            svi.step(features[rows], residuals[rows])
        score = flow.compute_mean_log_prob(features[split.validation], residuals[split.validation])
        if score > best_score:
            best_score = score
            best_state = copy.deepcopy(flow.state_dict())
    flow.load_state_dict(best_state)
    return flow.compute_mean_log_prob(features[split.held_out], residuals[split.held_out]) - log_jacobian


def _prepare_regression(family: Family, held_out: np.ndarray) -> _Regression:
    """Take off our link, line and curve, so that the peer's network has the same left to learn as ours."""
    (part,), *_ = list_candidates(family)
    fixed = part.assemble(None).arrays
    rows = len(family.child.values)
    encode = Inputs.from_arrays(tuple(parent.variable for parent in family.parents), fixed)
    features = encode([torch.tensor(parent.values) for parent in family.parents], rows)
    values, log_slopes = Link(*fixed["link"].tolist()).apply(torch.tensor(family.child.values))
    residuals = values.numpy() - fixed["centre"] - fixed["slopes"] @ features.numpy()
    features = Compression.from_arrays(fixed)(features)
    if curve := Curve.from_arrays(fixed):
        residuals -= curve(features).numpy()
    # Pyro's network needs an input, so a node without parents gets a column of zeros.
    feature_rows = features.numpy().T if len(features) else np.zeros((rows, 1))
    names = encode.list_names()
    weights = network.initialise_weights(family.seed, part.variable.name, names, len(feature_rows.T), 2, True)
    return _Regression(
        features=torch.tensor(feature_rows, dtype=torch.float32),
        residuals=torch.tensor(residuals[:, None] / fixed["spread"], dtype=torch.float32),
        first_weights=weights,
        held_out_log_jacobian=math.log(fixed["spread"]) - float(log_slopes[held_out].mean()),
    )
